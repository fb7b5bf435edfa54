variable "server" { type = string }
variable "release" { type = string }

job "shop" {
  group "web" {
    count = 4

    # Time for the proxy to hear that an allocation stops.
    shutdown_delay = "2s"

    # A server that exits fails its allocation at once.
    restart { attempts = 0 }

    update {
      max_surge        = "50%"
      min_healthy_time = "100ms"

      step { percent = 25 }
      step {
        analysis "error-rate" {
          interval = "200ms"
          passes   = 2
          args {
            requests = 100
            limit    = 0.02
          }
        }
      }
      step { percent = 50 }
      step { bake = "500ms" }
      step { approval = true }
      step { percent = 100 }
    }

    network {
      port "http" {}
    }

    service {
      port     = "http"
      provider = "nomad"

      check {
        type     = "http"
        path     = "/health"
        interval = "1s"
        timeout  = "10s"
      }
    }

    task "server" {
      driver = "raw_exec"
      config { command = var.server }
      env { SHOP_RELEASE = var.release }
    }
  }
}
