package main

import (
	"errors"
	"flag"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

// settingsFromFlags gives what flag.Parse will fill in. The executor measures the rest.
func settingsFromFlags() *fleetcore.ExecutorSettings {
	settings := new(fleetcore.ExecutorSettings)
	profile, trust := &settings.Profile, &settings.Trust
	profile.Meta, profile.Volumes = map[string]string{}, map[string]fleetcore.HostVolume{}

	flag.Func("address", "the `IP` at which others reach the tasks, if not that of the default route", func(text string) error {
		profile.Address = text
		_, err := netip.ParseAddr(text)
		return err
	})
	flag.StringVar(&profile.Datacenter, "datacenter", "dc1", "this machine's `datacenter`")
	pairs("meta", "`KEY=VALUE` for ${meta.KEY}", func(key, value string) error {
		profile.Meta[key] = value
		return nil
	})
	pairs("volume", "a host volume, as `NAME=PATH`", func(name, path string) error {
		if !filepath.IsAbs(path) {
			return errors.New("the path must be absolute")
		}
		profile.Volumes[name] = fleetcore.HostVolume{Path: path}
		_, err := os.Stat(path)
		return err
	})

	list("driver", "run only tasks of this `driver`, and not of all that work here", &profile.Drivers)
	flag.StringVar(&settings.DockerSocket, "docker", "", "the `socket` of Docker or Podman; without it no container runs")
	flag.StringVar(&settings.DockerInfraImage, "docker-infra-image", "", "the `image` that holds a group's bridge network")

	flag.BoolVar(&trust.Privileged, "trust-privileged", false, "allow privileged tasks")
	flag.BoolVar(&trust.HostNetwork, "trust-host-network", false, "allow containers on this machine's network")
	list("trust-path", "allow jobs to mount this `path`, and what is under it", &trust.HostPaths)
	list("trust-capability", "allow tasks to add this `capability`", &trust.Capabilities)
	return settings
}

func list(name, usage string, values *[]string) {
	flag.Func(name, usage+" (repeatable)", func(text string) error {
		*values = append(*values, text)
		return nil
	})
}

func pairs(name, usage string, set func(key, value string) error) {
	flag.Func(name, usage+" (repeatable)", func(text string) error {
		key, value, found := strings.Cut(text, "=")
		if !found || key == "" {
			return errors.New("it needs a name, = and a value")
		}
		return set(key, value)
	})
}
