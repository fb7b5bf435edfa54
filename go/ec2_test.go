package fleetcore

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"sync/atomic"
	"testing"
	"time"
)

// ec2Sets answer every action, since each reads only its own.
const ec2Sets = `<reservationSet/><spotPriceHistorySet/>
<availabilityZoneInfo><item><zoneName>a</zoneName><zoneState>available</zoneState></item></availabilityZoneInfo>
<instanceTypeSet><item><instanceType>m5.large</instanceType>
 <supportedUsageClasses><item>on-demand</item></supportedUsageClasses>
 <processorInfo><supportedArchitectures><item>x86_64</item></supportedArchitectures></processorInfo>
 <vCpuInfo><defaultVCpus>2</defaultVCpus></vCpuInfo><memoryInfo><sizeInMiB>8192</sizeInMiB></memoryInfo>
</item></instanceTypeSet>
<instanceTypeOfferingSet><item><instanceType>m5.large</instanceType><location>a</location></item></instanceTypeOfferingSet>
<instancesSet><item><instanceId>i-1</instanceId><instanceState><name>running</name></instanceState></item></instancesSet>`

// onEC2 gives an engine on an EC2 that refuses the image ami-private, and the last launch that it took.
func onEC2(t *testing.T, settings EC2Settings) (*Engine, *atomic.Pointer[url.Values]) {
	launch := new(atomic.Pointer[url.Values])
	server := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, asked *http.Request) {
		if asked.FormValue("ImageId") == "ami-private" {
			answer.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(answer, "<Response><Errors><Error><Code>AuthFailure</Code>",
				"<Message>Not authorized for images</Message></Error></Errors></Response>")
			return
		}
		if asked.FormValue("Action") == "RunInstances" {
			launch.Store(&asked.Form)
		}
		fmt.Fprintf(answer, "<%[1]sResponse>%[2]s</%[1]sResponse>", asked.FormValue("Action"), ec2Sets)
	}))
	t.Cleanup(server.Close)
	settings.Region, settings.Endpoint, settings.Images = "us-east-1", server.URL, map[string]string{"amd64": "ami-1"}
	engine, err := Open(background, Config{ManualClock: true, BrokerKind: BrokerEC2, EC2: settings, CredentialProvider: fixedKeys{}})
	if errors.Is(err, ErrDisabled) && os.Getenv("CI") != "true" {
		t.Skip("the library has no EC2 broker: build it with FEATURES=default")
	}
	must(0, err)
	t.Cleanup(func() { must(0, engine.Close()) })
	return engine, launch
}

func TestAnEC2LaunchRequiresIMDSv2UnlessTheSettingsSayOtherwise(t *testing.T) {
	for _, it := range []struct {
		settings     EC2Settings
		tokens, hops string
	}{
		{EC2Settings{}, "required", "1"},
		{EC2Settings{MetadataHopLimit: 2}, "required", "2"},
		{EC2Settings{AllowIMDSv1: true}, "", ""},
	} {
		engine, launch := onEC2(t, it.settings)
		must(engine.Provisioner().Add(background, MachineSpec{ID: "m"}))
		must(0, engine.Advance(0))
		equal(t, launch.Load().Get("MetadataOptions.HttpTokens"), it.tokens)
		equal(t, launch.Load().Get("MetadataOptions.HttpPutResponseHopLimit"), it.hops)
	}
}

func TestAnEC2ImageThatMayNotBeUsedFailsOnlyItsOwnMachine(t *testing.T) {
	engine, _ := onEC2(t, EC2Settings{})
	must(engine.Provisioner().Add(background, MachineSpec{ID: "private", Constraints: "image-id=ami-private"}))
	must(0, engine.Advance(time.Hour))
	failed := must(engine.Machines().Get(background, "private")).Provisioning
	equal(t, failed.Status, MachineError)
	contains(t, failed.Message, "AuthFailure: Not authorized for images")
	equal(t, must(engine.Provisioner().Status(background)).Suspended, "")

	must(engine.Provisioner().Add(background, MachineSpec{ID: "usual"}))
	must(0, engine.Advance(0))
	equal(t, must(engine.Machines().Get(background, "usual")).Provisioning.Instance.ID, "i-1")
}
