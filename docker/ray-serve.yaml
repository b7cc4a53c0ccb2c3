# RAY_USAGE_STATS_ENABLED=0 serve run docker/ray-serve.yaml
http_options:
  host: 127.0.0.1
  port: 8000

applications:
  - name: undula
    import_path: undula.api.ray:app
    runtime_env:
      env_vars:
        UNDULA_THREADS: "1" # as many as num_cpus below
    deployments:
      - name: Undula
        # Each open forecast session holds one of these, so Ray's default of 5 would not do.
        max_ongoing_requests: 4096
        max_queued_requests: 1024
        autoscaling_config:
          min_replicas: 2
          max_replicas: 8
          target_ongoing_requests: 64
        ray_actor_options:
          num_cpus: 1
        logging_config:
          enable_access_log: false
