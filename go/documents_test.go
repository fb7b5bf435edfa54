package fleetcore

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestDocumentsAreRead(t *testing.T) {
	settings, err := ParseEC2Settings("\ufeff{\r\n" + `"region": "eu-west-1", "credentials": "environment", "prices": {"m7i.large": 0.1}}` + "\r\n")
	if err != nil || settings.Region != "eu-west-1" || !settings.Credentials.Environment || settings.Prices["m7i.large"] != 0.1 {
		t.Errorf("%+v, %v", settings, err)
	}
	spec, err := ParsePoolSpec(`{"maximum": 0, "constraints": "arch=amd64", "profile": {"drivers": ["docker"]}, "idle_time_ms": 60000}`)
	if err != nil || *spec.Maximum != 0 || spec.Constraints != "arch=amd64" || spec.Profile.Drivers[0] != "docker" || *spec.IdleTime != time.Minute {
		t.Errorf("%+v, %v", spec, err)
	}
}

func TestAWrongDocumentIsRefusedWithoutItsValues(t *testing.T) {
	for text, cause := range map[string]string{
		``:                                     "line 1 is not valid JSON",
		"{\n\"region\": hunter2}":              "line 2 is not valid JSON",
		"{}\n{}":                               "line 2 is not valid JSON",
		`{"regoin": "hunter2"}`:                `unknown key "regoin"`,
		`{"credentials": {"keys": {"id": 1}}}`: `credentials: keys: unknown key "id"`,
		`{"credentials": "hunter2"}`:           "credentials: cannot read string",
		`{"subnets": "hunter2"}`:               "subnets: cannot read string",
	} {
		_, err := ParseEC2Settings(text)
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
