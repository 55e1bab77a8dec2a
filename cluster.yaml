# An autoscaling GPU cluster on AWS: a small head that stays, and spot workers that come and go.
# Fill in the four REPLACE values, then follow docs/clusters.md. It has never been launched on AWS.
#
# Before the first study:
# - Give the subnet's route table a gateway endpoint for S3. Without one, every checkpoint passes the NAT gateway,
#   which charges by the gigabyte:
#     aws ec2 create-vpc-endpoint --vpc-id VPC --route-table-ids TABLE --service-name com.amazonaws.us-west-2.s3
# - Have the bucket drop abandoned uploads. A spot worker that goes in mid-write leaves parts that are billed, and
#   that no listing of objects shows. This command replaces the bucket's other lifecycle rules:
#     aws s3api put-bucket-lifecycle-configuration --bucket BUCKET --lifecycle-configuration \
#       '{"Rules": [{"Status": "Enabled", "Filter": {}, "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1}}]}'
cluster_name: bootvit
auth_mode: token
max_workers: 8
upscaling_speed: 8 # start all the nodes that a study asks for in one round
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  use_internal_ips: true # reach the head over your VPN, or from a machine in the same VPC
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # it drives the study and trains nothing
    node_config:
      <<: &node
        ImageId: ami-REPLACE # a Deep Learning Base GPU AMI on Ubuntu 24.04, with a driver for CUDA 13
        # Named here because the group that Ray would create opens SSH to the world.
        # Yours needs two inbound rules: everything from itself, and SSH from your own network.
        SecurityGroupIds: [sg-REPLACE]
        SubnetIds: [subnet-REPLACE] # private, with a NAT gateway for pip and the data
        # Needs the results bucket; and, for the head to start workers, EC2 and iam:PassRole.
        IamInstanceProfile: {Name: REPLACE}
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}}
      InstanceType: m6i.2xlarge
  gpu_spot:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      <<: *node
      InstanceType: g6.2xlarge
      InstanceMarketOptions: {MarketType: spot}

# Launch from the checkout: it is copied to each node and installed there.
file_mounts: {~/bootvit: .}
rsync_exclude: ["**/.git", "**/.venv", "**/out"]
rsync_filter: [.gitignore]

setup_commands:
  # The image's Python is too old, so uv downloads the one that bootvit names.
  - test -x ~/uv/bin/pip || (sudo apt-get update -q && sudo apt-get install -qy python3-venv && python3 -m venv ~/uv)
  - ~/uv/bin/pip install --quiet uv
  - test -x ~/venv/bin/pip || ~/uv/bin/uv venv --seed --python "$(cat ~/bootvit/.python-version)" ~/venv
  - ~/venv/bin/pip install --quiet ~/bootvit 'ray[default]' boto3
  - grep -q venv/bin ~/.bashrc || echo 'export PATH="$HOME/venv/bin:$PATH"' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_enable_autoscaler_v2=1 ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
