FROM python:3.11-slim-bookworm

RUN pip install --no-cache-dir "mlflow[auth]==3.18.2" "boto3>=1.34" "psycopg2-binary>=2.9"
COPY serve.sh /usr/local/bin/serve.sh

RUN useradd --create-home --uid 1000 mlflow
USER 1000
WORKDIR /home/mlflow
CMD ["serve.sh"]
