# On every machine, follows that machine's access log and prints it.

variable "programs" {
  type        = string
  description = "The URL of the stack's programs, a tar.gz"
}

variable "checksum" {
  type = string
}

job "shipper" {
  type = "system"

  group "shipper" {
    volume "logs" {
      type      = "host"
      source    = "logs"
      read_only = true
    }

    task "shipper" {
      driver = "exec"

      artifact {
        source = var.programs

        options {
          checksum = var.checksum
        }
      }

      volume_mount {
        volume      = "logs"
        destination = "/var/log/shop"
        read_only   = true
      }

      env {
        ACCESS_LOG = "/var/log/shop/${node.unique.id}.log"
      }

      config {
        command = "python3"
        args    = ["${NOMAD_TASK_DIR}/shipper.py"]
      }

      logs {
        max_files     = 2
        max_file_size = 5
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
