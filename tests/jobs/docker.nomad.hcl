# Asks the Kubernetes runner for Docker's keys, in the forms that people write.

job "media" {
  group "server" {
    update {
      min_healthy_time = "0s"
    }

    network {
      dns {
        searches = ["Example.test"]
      }

      port "http" {
        to           = 80
        host_network = "private"
      }
    }

    volume "films" {
      type      = "host"
      source    = "media"
      read_only = true
    }

    task "app" {
      driver = "docker"
      user   = "nobody"

      config {
        image              = "https://registry.test/media:1"
        image_pull_timeout = "1h30m"
        ports              = ["http"]
        network_mode       = "bridge"
        hostname           = "Media"
        dns_servers        = ["${attr.unique.network.ip-address}", "192.0.2.53", "192.0.2.54", "192.0.2.55"]
        dns_options        = ["ndots:2", "edns0"]
        extra_hosts        = ["db.test:::1", "gateway:host-gateway"]
        cap_add            = ["CAP_NET_ADMIN"]
        security_opt       = ["apparmor=unconfined"]
        group_add          = [44]
        ipc_mode           = "host"
        init               = true
        tty                = "true"
        interactive        = true
        shm_size           = 268435456
        memory_hard_limit  = 512
        volume_driver      = ""
        pids_limit         = 0
        devices            = [{ host_path = "/dev/video0", container_path = "/dev/video" }]
        sysctl             = { "net.core.somaxconn" = 4096, "net.ipv4.tcp_syncookies" = 1 }
        labels             = { team = "video", "fleetcore/name" = "other" }

        volumes = [
          "./local/app.conf:/etc/app.conf:ro",
          "${NOMAD_SECRETS_DIR}/tls:/etc/tls/",
          "../alloc/data:/shared",
          "state:/state",
          "/:/host:ro,rslave",
        ]

        mount {
          type   = "bind"
          source = "/srv/${attr.zone}"
          target = "/zone"
        }

        mount {
          type   = "volume"
          source = "cache"
          target = "/cache"
        }

        mount {
          type   = "tmpfs"
          target = "/run"

          tmpfs_options {
            size = 1000000
          }
        }

        auth {
          username = "reader"
          password = "open sesame"
        }

        logging {
          type = "json-file"

          config {
            max-size = "50m"
            max-file = 3
          }
        }

        healthchecks {
          disable = true
        }
      }

      logs {
        max_files     = 5
        max_file_size = 15
      }

      volume_mount {
        volume      = "films"
        destination = "/media"
      }

      service {
        port = "http"

        check {
          type     = "http"
          path     = "/"
          interval = "5s"
          timeout  = "1s"
        }
      }

      service {
        name = "${NOMAD_JOB_NAME}_ui"
        port = "http"

        check {
          type     = "tcp"
          interval = "5s"
          timeout  = "1s"
        }
      }

      service {
        name    = "database"
        address = "db.test"
        port    = "5432"

        check {
          type     = "tcp"
          interval = "5s"
          timeout  = "1s"
        }
      }
    }
  }
}
