# For `ray up`, on machines of your own that you reach by SSH. docs/clusters.md says how to use it.
cluster_name: decode-ray

provider:
  type: local
  head_ip: head.example.org
  worker_ips: [gpu1.example.org, gpu2.example.org]
min_workers: 2
max_workers: 2

auth:
  ssh_user: me

file_mounts:
  ~/decode-ray: . # run `ray up` from the repository's root
  ~/.ray/auth_token: ~/.ray/auth_token # from `ray get-auth-token --generate`
rsync_exclude: ["**/.git", "**/.venv"]
rsync_filter: [.gitignore]

setup_commands:
  - chmod 600 ~/.ray/auth_token
  - EXTRA=cuda12 ~/decode-ray/run true
  # The launcher calls `ray` from a login shell.
  - grep -q decode-ray/.venv ~/.bashrc || echo 'export PATH=~/decode-ray/.venv/bin:$PATH RAY_AUTH_MODE=token' >> ~/.bashrc

head_start_ray_commands:
  - >-
    RAY_AUTH_MODE=token ~/decode-ray/cluster/restart-ray.sh --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - RAY_AUTH_MODE=token ~/decode-ray/cluster/restart-ray.sh --address=$RAY_HEAD_IP:6379
