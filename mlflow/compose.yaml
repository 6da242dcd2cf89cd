# A team's MLflow server, on PostgreSQL and S3-compatible storage. See docs/how-to/deploy-a-cluster.md.
#   ./make-secrets.sh && docker compose up --detach
name: xstance-mlflow

services:
  mlflow:
    build: .
    restart: unless-stopped
    ports: # the only one, and on this machine alone unless .env says otherwise
      - ${MLFLOW_BIND:-127.0.0.1}:${MLFLOW_PORT:-5000}:5000
    networks: [default, stores]
    environment:
      MLFLOW_HOST: 0.0.0.0
      MLFLOW_SERVER_ALLOWED_HOSTS:
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS:
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_AUTH_ADMIN_PASSWORD:?run ./make-secrets.sh}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_FLASK_SERVER_SECRET_KEY:?run ./make-secrets.sh}
      PGHOST: postgres
      PGPASSWORD: ${POSTGRES_PASSWORD:?run ./make-secrets.sh}
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_ACCESS_KEY_ID: mlflow
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run ./make-secrets.sh}
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  postgres:
    image: postgres:15
    restart: unless-stopped
    networks: [stores]
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./make-secrets.sh}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      retries: 24

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -s3, -dir=/data, -volume.max=0, -master.volumeSizeLimitMB=1024, -master.telemetry=false]
    networks: [stores]
    environment:
      AWS_ACCESS_KEY_ID: mlflow
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run ./make-secrets.sh}
    volumes:
      - artifacts:/data
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=/dev/null, "http://s3:8333/healthz"]
      interval: 5s
      retries: 24

networks:
  stores:
    internal: true

volumes:
  artifacts:
  database:
