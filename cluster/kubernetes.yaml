# A sweep as a KubeRay RayJob: GPU workers are added as trials wait, and all is removed at the end.
# Change what is marked, and see docs/how-to/deploy-a-cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: xstance-lambda
spec:
  entrypoint: xstance sweep lambda --workspace s3://my-bucket/xstance # CHANGE
  backoffLimit: 2 # each try gets a new cluster, and goes on from the workspace
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  runtimeEnvYAML: |
    env_vars:
      RAY_JOB_STOP_WAIT_TIME_S: "120"
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 120
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # it plans, and runs no trial
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: head
              image: &image registry.example.org/xstance # CHANGE: built from cluster/Dockerfile
              env:
                # The workers below, which Ray does not tell a job about.
                - {name: XSTANCE_AUTOSCALER, value: "nodes=8,cpus=4,gpus=1"}
                # With the image's "all", a pod that asks for no GPU would see every one of its node's.
                - {name: NVIDIA_VISIBLE_DEVICES, value: void}
              envFrom: &credentials
                - secretRef: {name: xstance} # the bucket's keys, and MLflow's address and password
              resources:
                requests: {cpu: "2", memory: 12Gi}
                limits: {cpu: "2", memory: 12Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                resources:
                  requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
