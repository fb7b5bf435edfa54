//! A pod spec's volumes.

use serde_json::{Value, json};

use super::SpecBuilder;
use crate::manifests::field::Field;
use crate::manifests::names::Rule;
use crate::manifests::object::{CONFIG_MAP, compact, push};
use crate::model::text::quoted;

const SOURCES: [&str; 5] = ["files", "hostPath", "emptyDir", "configMap", "secret"];
const HOST_PATH_TYPES: [&str; 8] =
    ["", "DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"];

impl<'a> SpecBuilder<'a> {
    /// A container's mounts. Their volumes are added to the pod.
    pub(super) fn mounts(&mut self, list: Field<'a>, container: &str) -> Value {
        let mut mounts = Value::Null;
        for field in list.items() {
            field.only(&[&["name", "mountPath"][..], &SOURCES].concat());
            let name = field.required("name").checked(Rule::Label).unwrap_or_default();
            let path = field.required("mountPath").text().unwrap_or_default();
            self.reserve(field.get("mountPath"), &format!("mount path in {container}"), path);
            push(&mut mounts, json!({"name": name, "mountPath": path}));

            let sources: Vec<_> = SOURCES.into_iter().filter(|key| field.get(key).is_present()).collect();
            let [key] = sources[..] else {
                field.complain(format!("a volume takes exactly one of {}", SOURCES.join(", ")));
                continue;
            };
            let written = json!({key: field.get(key).json()});
            match self.volumes.insert(name, written.clone()) {
                Some(earlier) if earlier == written => {}
                Some(_) => {
                    field.get("name").complain(format!("the volume {} is defined in two ways", quoted(name)))
                }
                None => {
                    let mut volume = self.volume(name, key, field.get(key));
                    volume["name"] = json!(name);
                    push(&mut self.pod()["volumes"], compact(volume));
                }
            }
        }
        mounts
    }

    fn volume(&mut self, name: &str, key: &str, source: Field<'a>) -> Value {
        match key {
            "files" => self.files(name, source),
            "hostPath" => json!({key: {
                "path": source.only(&["path", "type"]).required("path").text(),
                "type": source.get("type").one_of(&HOST_PATH_TYPES),
            }}),
            "emptyDir" => json!({key: {
                "medium": source.only(&["medium", "sizeLimit"]).get("medium").one_of(&["", "Memory", "HugePages"]),
                "sizeLimit": source.get("sizeLimit").checked(Rule::Quantity),
            }}),
            "secret" => json!({key: projection(source, "secretName")}),
            _ => json!({key: projection(source, "name")}),
        }
    }

    /// Files that are written in the spec become a config map.
    fn files(&mut self, volume: &str, list: Field<'a>) -> Value {
        let (mut data, mut items) = (json!({}), Vec::new());
        for (index, file) in list.or_complain("files is empty").items().enumerate() {
            file.only(&["path", "content", "mode"]);
            let path = file.required("path").checked(Rule::RelativePath).unwrap_or_default();
            self.reserve(file.get("path"), &format!("file in {volume}"), path);
            // A path such as `conf.d/site` cannot be a key, so it gets one that no path is given.
            let is_key = Rule::DataKey.check(path).is_ok() && !path.starts_with("_file-");
            let key = if is_key { path.to_owned() } else { format!("_file-{index}") };
            data[&key] = json!(file.get("content").text().unwrap_or_default());
            items.push(json!({"key": key, "path": path, "mode": mode(file.get("mode"))}));
        }
        let name = format!("{}-{volume}-config", self.application);
        self.add(list, CONFIG_MAP.object(&name, json!({"data": data})));
        json!({"configMap": {"name": name, "items": items}})
    }
}

/// Some or all of the keys of a secret or config map, which is named under `name_key`.
fn projection(source: Field<'_>, name_key: &str) -> Value {
    source.only(&["name", "defaultMode", "files"]);
    let mut projection = json!({
        name_key: source.required("name").checked(Rule::Subdomain),
        "defaultMode": mode(source.get("defaultMode")),
    });
    for file in source.get("files").items() {
        let item = json!({
            "key": file.only(&["key", "path", "mode"]).required("key").checked(Rule::DataKey),
            "path": file.required("path").checked(Rule::RelativePath),
            "mode": mode(file.get("mode")),
        });
        push(&mut projection["items"], item);
    }
    projection
}

fn mode(field: Field<'_>) -> Option<i64> {
    let mode = field.json().as_i64().filter(|mode| (0..=0o777).contains(mode));
    mode.or_else(|| field.expected("a file mode from 0 to 0777, unquoted; octal needs its leading 0"))
}
