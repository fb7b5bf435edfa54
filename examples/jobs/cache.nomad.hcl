# The least that a container needs: target/harness run --kubeconfig FILE examples/jobs/cache.nomad.hcl

job "cache" {
  group "memory" {
    network {
      port "client" {
        to = 11211
      }
    }

    task "memcached" {
      driver = "docker"

      config {
        image          = "memcached:1.6"
        ports          = ["client"]
        auth_soft_fail = true
      }

      identity {
        file = true
      }

      resources {
        cpu    = 250
        memory = 128
      }
    }
  }
}
