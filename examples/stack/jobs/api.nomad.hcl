# The API. It reads the database's address when it starts, so it is restarted when that changes.

variable "programs" {
  type        = string
  description = "The URL of the stack's programs, a tar.gz"
}

variable "checksum" {
  type = string
}

variable "release" {
  default = "1"
}

job "api" {
  update {
    max_parallel     = 1
    min_healthy_time = "1s"
    auto_revert      = true
  }

  group "api" {
    count = 2

    # An instance leaves the catalog this long before it stops: time for the proxy to hear of it.
    shutdown_delay = "2s"

    network {
      port "http" {}
    }

    service {
      name = "api"
      port = "http"
      tags = ["release-${var.release}"]

      check {
        type     = "http"
        path     = "/health"
        interval = "1s"
        timeout  = "5s"

        check_restart {
          limit = 5
          grace = "30s"
        }
      }
    }

    task "api" {
      driver = "raw_exec"

      artifact {
        source = var.programs

        options {
          checksum = var.checksum
        }
      }

      template {
        destination = "secrets/db.env"
        env         = true
        change_mode = "restart"
        data        = <<-EOT
          {{ range nomadService "db" }}DB_ADDRESS={{ .Address }}:{{ .Port }}{{ end }}
          {{ with nomadVar "shop/db" }}DB_PASSWORD={{ .password | toJSON }}{{ end }}
        EOT

        wait {
          min = "1s"
          max = "4s"
        }
      }

      env {
        RELEASE = var.release
      }

      config {
        command = "python3"
        args    = ["${NOMAD_TASK_DIR}/api.py"]
      }

      logs {
        max_files     = 3
        max_file_size = 1
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
