variable "program" { default = "tutorial" }
variable "release" { default = "apple" }

job "web" {
  group "app" {
    count = 2

    update {
      canary            = 1
      auto_revert       = true
      min_healthy_time  = "200ms"
      progress_deadline = "0s"
    }

    restart { attempts = 0 }

    network {
      port "http" {}
    }

    service {
      port = "http"
      check {
        type     = "http"
        path     = "/"
        interval = "2s"
        timeout  = "10s"
      }
    }

    task "server" {
      driver = "raw_exec"
      config {
        command = var.program
        args    = ["serve", var.release]
      }
    }
  }
}
