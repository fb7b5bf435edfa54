# Creates the database's table, once.

variable "programs" {
  type        = string
  description = "The URL of the stack's programs, a tar.gz"
}

variable "checksum" {
  type = string
}

job "migration" {
  type = "batch"

  group "migration" {
    task "migrate" {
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
        data        = <<-EOT
          {{ range nomadService "db" }}DB_ADDRESS={{ .Address }}:{{ .Port }}{{ end }}
          {{ with nomadVar "shop/db" }}DB_PASSWORD={{ .password | toJSON }}{{ end }}
        EOT
      }

      config {
        command = "python3"
        args    = ["${NOMAD_TASK_DIR}/migrate.py"]
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
