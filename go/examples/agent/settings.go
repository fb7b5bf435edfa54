package main

import (
	"errors"
	"flag"
	"strings"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

// settingsFromFlags gives what flag.Parse will fill in. The executor measures the rest.
func settingsFromFlags() *fleetcore.ExecutorSettings {
	settings := new(fleetcore.ExecutorSettings)
	profile, trust := &settings.Profile, &settings.Trust
	profile.Meta, profile.Volumes = map[string]string{}, map[string]fleetcore.HostVolume{}

	flag.StringVar(&profile.Address, "address", "", "the `IP` at which others reach the tasks, if not that of the default route")
	flag.StringVar(&profile.Datacenter, "datacenter", "dc1", "this machine's `datacenter`")
	pairs("meta", "`KEY=VALUE` for ${meta.KEY}", func(key, value string) { profile.Meta[key] = value })
	pairs("volume", "a host volume, as `NAME=PATH`", func(name, path string) { profile.Volumes[name] = fleetcore.HostVolume{Path: path} })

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

func pairs(name, usage string, set func(key, value string)) {
	flag.Func(name, usage+" (repeatable)", func(text string) error {
		key, value, found := strings.Cut(text, "=")
		if !found || key == "" {
			return errors.New("it needs a name, = and a value")
		}
		set(key, value)
		return nil
	})
}
