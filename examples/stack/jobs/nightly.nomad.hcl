# Copies the orders to a host volume each night.

variable "programs" {
  type        = string
  description = "The URL of the stack's programs, a tar.gz"
}

variable "checksum" {
  type = string
}

job "nightly" {
  type = "batch"

  periodic {
    crons            = ["0 3 * * *"]
    prohibit_overlap = true
  }

  group "nightly" {
    volume "backups" {
      type   = "host"
      source = "backups"
    }

    task "backup" {
      driver = "exec"

      artifact {
        source = var.programs

        options {
          checksum = var.checksum
        }
      }

      template {
        destination = "secrets/db.env"
        env         = true
        change_mode = "noop"
        data        = <<-EOT
          {{ range nomadService "db" }}DB_ADDRESS={{ .Address }}:{{ .Port }}{{ end }}
          {{ with nomadVar "shop/db" }}DB_PASSWORD={{ .password | toJSON }}{{ end }}
        EOT
      }

      volume_mount {
        volume      = "backups"
        destination = "/backups"
      }

      config {
        command = "python3"
        args    = ["${NOMAD_TASK_DIR}/backup.py"]
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
