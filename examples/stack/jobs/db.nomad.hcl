# The database. Its file is in alloc/data, which a sticky disk hands to the next release.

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

job "db" {
  update {
    min_healthy_time = "500ms"
  }

  group "db" {
    ephemeral_disk {
      sticky = true
    }

    network {
      port "sql" {}
    }

    service {
      name     = "db"
      port     = "sql"
      provider = "nomad"

      check {
        type     = "http"
        path     = "/health"
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "db" {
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
        data        = <<-EOT
          {{ with nomadVar "shop/db" }}DB_PASSWORD={{ .password | toJSON }}{{ end }}
        EOT
      }

      env {
        RELEASE = var.release
      }

      config {
        command = "python3"
        args    = ["${NOMAD_TASK_DIR}/db.py"]
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
