# The proxy. It rereads the list of healthy APIs on SIGHUP, and writes its access log to a host volume.

variable "programs" {
  type        = string
  description = "The URL of the stack's programs, a tar.gz"
}

variable "checksum" {
  type = string
}

job "proxy" {
  update {
    min_healthy_time = "500ms"
  }

  group "proxy" {
    network {
      port "http" {}
    }

    volume "logs" {
      type   = "host"
      source = "logs"
    }

    service {
      name     = "proxy"
      port     = "http"
      provider = "nomad"

      check {
        type     = "http"
        path     = "/health"
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "proxy" {
      driver = "exec"

      artifact {
        source = var.programs

        options {
          checksum = var.checksum
        }
      }

      # `service` lists only instances that pass their checks; `nomadService` lists them all.
      template {
        destination   = "local/upstreams"
        change_mode   = "signal"
        change_signal = "SIGHUP"
        data          = <<-EOT
          {{ range service "api" }}{{ .Address }}:{{ .Port }}
          {{ end }}
        EOT

        # Together these must stay well below the API's shutdown_delay. Each is 5s by default.
        splay = "0s"
        wait {
          min = "50ms"
          max = "200ms"
        }
      }

      volume_mount {
        volume      = "logs"
        destination = "/var/log/shop"
      }

      env {
        ACCESS_LOG = "/var/log/shop/${node.unique.id}.log"
      }

      config {
        command = "python3"
        args    = ["${NOMAD_TASK_DIR}/proxy.py"]
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
