# Work that runs to its end: target/harness run examples/jobs/batch.nomad.hcl
# With --var code=1 every task fails, and so does the run.

variable "code" {
  default = 0
}

job "squares" {
  type = "batch"

  group "workers" {
    count = 4

    # By default a task gets three restarts, and its allocation one more try elsewhere.
    restart {
      attempts = 0
    }

    reschedule {
      attempts = 0
    }

    task "square" {
      driver = "raw_exec"

      config {
        command = "sh"
        args    = ["-c", "echo $((NOMAD_ALLOC_INDEX * NOMAD_ALLOC_INDEX)); exit ${var.code}"]
      }
    }
  }
}
