# Ray's cluster launcher on EC2: a small head, and GPU workers that come and go with the trials.
# Change what is marked, and see docs/how-to/deploy-a-cluster.md.
cluster_name: xstance
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1 # CHANGE: the bucket's

auth:
  ssh_user: ubuntu

docker:
  image: registry.example.org/xstance # CHANGE: built from cluster/Dockerfile
  container_name: xstance
  run_options:
    - --user=root # the launcher copies its files into the container as root
    - --ulimit nofile=65536:65536
    - --env RAY_AUTH_MODE=token
    - --env RAY_AUTH_TOKEN_PATH=/tmp/xstance/token
    - --env AWS_EC2_METADATA_DISABLED=false # the instances' role is what opens the bucket
    - --env XSTANCE_AUTOSCALER=nodes=8,cpus=4,gpus=1 # the workers below
  worker_run_options:
    - --env NVIDIA_VISIBLE_DEVICES=all # or NVIDIA's runtime shows the container no GPU

# ray get-auth-token --generate makes it.
file_mounts:
  /tmp/xstance/token: ~/.ray/auth_token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # it plans, and runs no trial
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image ami-00000000000000000 # CHANGE: one with Docker and NVIDIA's container toolkit
      IamInstanceProfile: {Name: xstance-head} # CHANGE: see docs/how-to/deploy-a-cluster.md
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g6.xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      IamInstanceProfile: {Name: xstance-worker} # CHANGE
      InstanceMarketOptions: {MarketType: spot} # a worker that is taken away costs a minute's work

setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --disable-usage-stats
    --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
