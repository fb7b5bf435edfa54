//! Measuring what this machine offers.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::net::IpAddr;
use std::path::Path;

use super::{Runtime, layout};
use crate::model::{Capacity, Device, Error, Profile, Result, size};
use crate::os;

/// For a processor that does not tell its speed, as many of ARM's do not.
const ASSUMED_MHZ: u64 = 1000;

/// This host's architecture, as constraints name it.
pub(crate) fn arch() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64el",
        other => other,
    }
}

/// The `given` profile, with what it leaves empty or zero filled in.
pub(super) fn measure(given: &Profile, runtime: &Runtime) -> Result<Profile> {
    if let Some(complaint) = runtime.complaint_about_drivers() {
        return Err(Error::Invalid(format!("executor: {complaint}")));
    }
    let (drivers, mut attributes) = runtime.drivers();
    let drivers = drivers.into_iter().map(String::from).collect();
    attributes.extend(given.attributes.clone());
    let profile = System(Path::new("/"))
        .complete(Profile { drivers, attributes, ..given.clone() }, runtime.root())
        .map_err(|error| Error::Provider(format!("cannot measure this machine: {error}")))?;
    profile.check(&"executor".into())?;
    size::check("the executor's profile", &profile)?;
    Ok(profile)
}

/// The directory that has `proc`, `sys` and `etc`.
struct System<'a>(&'a Path);

/// The values of the lines `key: value`.
fn values<'a>(text: &'a str, key: &str) -> impl Iterator<Item = &'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .filter(move |it| it.0.trim() == key)
        .map(|it| it.1.trim())
}

/// The address on the `preferred` interface, or else any that other machines may reach. IPv4 comes first.
fn choose_address(interfaces: Vec<(String, IpAddr)>, preferred: Option<&str>) -> IpAddr {
    let is_reachable = |address: &IpAddr| match address {
        IpAddr::V4(it) => !it.is_loopback() && !it.is_link_local(),
        IpAddr::V6(it) => !it.is_loopback() && !it.is_unicast_link_local(),
    };
    let is_for_containers =
        |name: &str| ["docker", "podman", "br-", "cni"].iter().any(|it| name.starts_with(it));
    let reachable = interfaces.into_iter().filter(|(_, address)| is_reachable(address));
    let best = reachable
        .min_by_key(|(name, it)| (Some(&**name) != preferred, is_for_containers(name), it.is_ipv6()));
    best.map_or([127, 0, 0, 1].into(), |(_, address)| address)
}

impl System<'_> {
    /// Empty if the system has no such file.
    fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.0.join(path)).unwrap_or_default().trim().into()
    }

    fn complete(&self, mut profile: Profile, data: &Path) -> io::Result<Profile> {
        if profile.cores == 0 {
            profile.cores = std::thread::available_parallelism()?.get().try_into().unwrap_or(u32::MAX);
        }
        let Capacity { cpu_mhz, memory_mib, disk_mib } = &mut profile.capacity;
        if *cpu_mhz == 0 {
            *cpu_mhz = self.core_mhz() * u64::from(profile.cores);
        }
        if *memory_mib == 0 {
            *memory_mib =
                self.memory_mib().ok_or_else(|| io::Error::other("/proc/meminfo has no MemTotal"))?;
        }
        if *disk_mib == 0 {
            *disk_mib = os::free_bytes(data)? >> 20;
        }
        if profile.address.is_empty() {
            profile.address =
                choose_address(os::interfaces()?, self.default_interface().as_deref()).to_string();
        }
        if profile.devices.is_empty() {
            profile.devices = self.nvidia_gpus();
        }
        for (key, value) in self.attributes(&profile).into_iter().filter(|(_, value)| !value.is_empty()) {
            profile.attributes.entry(key.into()).or_insert(value);
        }
        Ok(profile)
    }

    fn attributes(&self, profile: &Profile) -> [(&'static str, String); 11] {
        let release = self.read("etc/os-release");
        let of_release = |key: &str| {
            let value = release.lines().find_map(|line| line.strip_prefix(key));
            value.unwrap_or_default().trim_matches(['"', '\'']).to_owned()
        };
        [
            ("kernel.name", std::env::consts::OS.into()),
            ("kernel.version", self.read("proc/sys/kernel/osrelease")),
            ("os.name", of_release("ID=")),
            ("os.version", of_release("VERSION_ID=")),
            ("cpu.arch", arch().into()),
            ("cpu.numcores", profile.cores.to_string()),
            ("cpu.frequency", (profile.capacity.cpu_mhz / u64::from(profile.cores)).to_string()),
            ("cpu.totalcompute", profile.capacity.cpu_mhz.to_string()),
            ("memory.totalbytes", profile.capacity.memory_mib.saturating_mul(1 << 20).to_string()),
            ("unique.hostname", self.read("proc/sys/kernel/hostname")),
            ("unique.network.ip-address", profile.address.clone()),
        ]
    }

    fn core_mhz(&self) -> u64 {
        let highest_khz =
            self.read("sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq").parse::<u64>().ok();
        let info = self.read("proc/cpuinfo");
        let present = || values(&info, "cpu MHz").filter_map(|it| it.split('.').next()?.parse().ok()).max();
        highest_khz.map(|khz| khz / 1000).or_else(present).filter(|mhz| *mhz > 0).unwrap_or(ASSUMED_MHZ)
    }

    /// In a container, no more than that may use.
    fn memory_mib(&self) -> Option<u64> {
        let kib: u64 =
            values(&self.read("proc/meminfo"), "MemTotal").next()?.strip_suffix(" kB")?.parse().ok()?;
        let limit_bytes = self.read("sys/fs/cgroup/memory.max").parse().unwrap_or(u64::MAX);
        Some((kib >> 10).min(limit_bytes >> 20))
    }

    /// That of the best default route for IPv4.
    fn default_interface(&self) -> Option<String> {
        let table = self.read("proc/thread-self/net/route");
        let routes = table.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "00000000", _, _, _, _, metric, "00000000", ..] => {
                Some((metric.parse::<u32>().ok()?, name))
            }
            _ => None,
        });
        routes.min().map(|(_, name)| name.into())
    }

    /// As NVIDIA's kernel module lists them. It hides a GPU's UUID until the GPU has been used, and the place on
    /// the bus then stands in, by which NVIDIA's tools number them too.
    fn nvidia_gpus(&self) -> Vec<Device> {
        let mut places = layout::entries(&self.0.join("proc/driver/nvidia/gpus")).unwrap_or_default();
        places.sort();
        let mut ids_by_name = BTreeMap::<String, Vec<String>>::new();
        for (number, place) in places.iter().enumerate() {
            let text = self.read(place.join("information"));
            let is_known = |value: &&str| !value.is_empty() && !value.contains('?') && *value != "Unknown";
            let value = |key| values(&text, key).find(is_known);
            if value("GPU Excluded") != Some("Yes") {
                let name = value("Model").map_or("nvidia/gpu".into(), |model| format!("nvidia/gpu/{model}"));
                ids_by_name
                    .entry(name)
                    .or_default()
                    .push(value("GPU UUID").map_or(number.to_string(), String::from));
            }
        }
        ids_by_name.into_iter().map(|(name, ids)| Device::new(name, ids)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_host_leaves_out_is_measured() {
        let root = tempfile::tempdir().unwrap();
        let gpu = |uuid: &str, excluded: &str| {
            format!("Model: \t\t Tesla T4\nGPU UUID: \t {uuid}\nGPU Excluded:\t {excluded}\n")
        };
        for (path, text) in [
            ("proc/cpuinfo", "cpu MHz\t\t: 1200.5\ncpu MHz\t\t: 2499.998\n"),
            ("proc/meminfo", "MemTotal:        8388608 kB\nMemFree: 1 kB\n"),
            ("sys/fs/cgroup/memory.max", "max\n"),
            ("etc/os-release", "VERSION_ID=\"13\"\nID=debian\n"),
            (
                "proc/thread-self/net/route",
                "Iface\tDestination\nwlan0\t00000000\t0101A8C0\t0003\t0\t0\t600\t00000000\t0\neth0\t00000000\t0100000A\t0003\t0\t0\t100\t00000000\t0\n",
            ),
            ("proc/driver/nvidia/gpus/0000:00:1b.0/information", &gpu("GPU-11", "No")),
            ("proc/driver/nvidia/gpus/0000:00:1c.0/information", &gpu("GPU-22", "Yes")),
            ("proc/driver/nvidia/gpus/0000:00:1d.0/information", &gpu("GPU-????????", "No")),
        ] {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        }
        let system = System(root.path());
        assert_eq!(system.default_interface().as_deref(), Some("eth0"));
        let attributes = [("os.version".into(), "mine".into())].into();
        let given = Profile { cores: 3, address: "node.test".into(), attributes, ..Profile::default() };
        let profile = system.complete(given, root.path()).unwrap();
        assert_eq!((profile.capacity.cpu_mhz, profile.capacity.memory_mib), (3 * 2499, 8192));
        assert!(profile.capacity.disk_mib > 0);
        assert_eq!(profile.devices, [Device::new("nvidia/gpu/Tesla T4", ["GPU-11", "2"])]);
        let told = ["os.name", "os.version", "unique.network.ip-address"].map(|key| &profile.attributes[key]);
        assert_eq!(told, ["debian", "mine", "node.test"]);

        let given = Profile {
            capacity: Capacity::new(1, 2, 3),
            devices: vec![Device::numbered("a/b", 1)],
            ..profile
        };
        assert_eq!(system.complete(given.clone(), root.path()).unwrap(), given);
    }

    #[test]
    fn the_address_is_one_that_others_can_reach() {
        let all = [
            ("lo", "127.0.0.1"),
            ("docker0", "172.17.0.1"),
            ("eth0", "fe80::1"),
            ("eth0", "fd00::1"),
            ("eth0", "10.0.0.1"),
            ("eth1", "10.1.0.1"),
        ];
        let all = all.map(|(name, address)| (name.to_owned(), address.parse().unwrap()));
        let choose = |count: usize, preferred| choose_address(all[..count].into(), preferred).to_string();
        assert_eq!(
            [choose(6, Some("eth1")), choose(6, None), choose(4, None), choose(1, None)],
            ["10.1.0.1", "10.0.0.1", "fd00::1", "127.0.0.1"]
        );
    }
}
