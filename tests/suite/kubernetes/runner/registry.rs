//! A pull from a registry that wants a login.

mod on_node {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::process::Command;

    use serde_json::json;
    use sha2::{Digest, Sha256};

    use super::super::containers::{AT_ONCE, app, expect_output, trusting};
    use super::super::rig::typed;

    /// Where the real node reaches the tests.
    const HOST: &str = "192.0.2.1";
    const TYPES: &str = "application/vnd.oci.image";

    fn digest(blob: &[u8]) -> String {
        format!("sha256:{}", hex::encode(Sha256::digest(blob)))
    }

    /// Serves, to `me` with the password `open sesame`, an image that has only the file `/greeting`. Gives its port.
    fn serve_image() -> u16 {
        let directory = tempfile::TempDir::new().unwrap();
        std::fs::write(directory.path().join("greeting"), "pulled\n").unwrap();
        let layer =
            Command::new("tar").args(["-c", "greeting"]).current_dir(&directory).output().unwrap().stdout;
        let config = json!({"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": [digest(&layer)]}});
        let config = config.to_string().into_bytes();
        let part = |kind: &str, blob: &[u8]| json!({"mediaType": format!("{TYPES}.{kind}"), "digest": digest(blob), "size": blob.len()});
        let manifest = json!({"schemaVersion": 2, "config": part("config.v1+json", &config), "layers": [part("layer.v1.tar", &layer)]});
        let manifest = manifest.to_string().into_bytes();
        let listener = TcpListener::bind((HOST, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|it| !it.is_empty()));
                let Some(request) = head.first() else { continue };
                let body = [&layer, &config]
                    .into_iter()
                    .find(|it| request.contains(&digest(it)))
                    .unwrap_or(&manifest);
                let (status, body) = match head.contains(&"Authorization: Basic bWU6b3BlbiBzZXNhbWU=".into())
                {
                    true => (format!("200 OK\r\nDocker-Content-Digest: {}", digest(body)), &body[..]),
                    false => ("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"it\"".into(), &[][..]),
                };
                let fields =
                    format!("Content-Type: {TYPES}.manifest.v1+json\r\nContent-Length: {}", body.len());
                let body = if request.starts_with("HEAD") { &[] } else { body };
                let _ = stream
                    .write_all(&[format!("HTTP/1.0 {status}\r\n{fields}\r\n\r\n").as_bytes(), body].concat());
            }
        });
        port
    }

    #[test]
    fn an_image_is_pulled_with_the_login_of_its_auth_block() {
        let Some(cluster) = trusting().filter(|it| it.plane.has_real_node()) else { return };
        // A container runtime speaks plain HTTP only to its own machine.
        cluster.serve(
            "relay",
            &format!("nc -ll -p 5000 -e nc {HOST} {}", serve_image()),
            json!({"hostNetwork": true}),
        );
        let config = r#"volumes = ["/bin/busybox:/busybox:ro"]
            auth {
              username = "me"
              password = "open sesame"
            }"#;
        let task =
            app("/busybox cat /greeting", config, "").replace("localhost/web:1", "localhost:5000/private:1");
        let task = task.replace("[\"sh\"", "[\"/busybox\", \"sh\"").replace("sleep", "/busybox sleep");
        let live =
            cluster.open("store").roll_out(&typed("service", "", &format!("{AT_ONCE}{task}"))).remove(0);
        expect_output(&cluster, &live, &["pulled"]);
    }
}
