package fleetcore

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

const withFiles = `job "web" {
  group "app" {
    volume "data" {
      type   = "host"
      source = "disk"
    }
    service {
      name = "web"
      check_restart { limit = 3 }
    }
    task "server" {
      driver = "exec"
      template {
        data        = "x"
        destination = "local/x"
        change_mode = "script"
        splay       = "0s"
        uid         = 0
        change_script { command = "reload" }
        wait {
          min = "1s"
          max = "2s"
        }
      }
      artifact {
        source  = "https://example.test/x.tgz"
        options = { archive = "false" }
      }
      volume_mount {
        volume      = "data"
        destination = "/data"
        read_only   = true
      }
      logs { max_file_size = 2 }
    }
  }
}`

func TestATasksBlocksAreTypedInBothDirections(t *testing.T) {
	engine := manual(t, Config{})
	job := must(ParseJob(withFiles))
	must(engine.Jobs().Submit(background, job))
	stored := func() Group { return must(engine.Jobs().Versions(background, web))[0].Job.Groups[0] }
	task := stored().Tasks[0]
	template := task.Templates[0]
	equal(t, []any{template.Data, template.Destination, template.ChangeMode, *template.Splay, *template.UID, *template.Wait.Max, template.ChangeScript.Command},
		[]any{"x", "local/x", ChangeModeScript, time.Duration(0), 0, 2 * time.Second, "reload"})
	equal(t, []any{task.Artifacts[0].Source, task.Artifacts[0].Options["archive"], task.VolumeMounts[0].ReadOnly, task.Logs.MaxFileSizeMiB},
		[]any{"https://example.test/x.tgz", "false", true, 2})
	equal(t, stored().Services[0].CheckRestart.Limit, 3)
	equal(t, must(engine.Jobs().DryRun(background, job)).Changed, false)

	job.Groups[0].Tasks[0].Templates[0].Data = "y"
	job.Groups[0].Tasks[0].Artifacts = nil
	must(engine.Jobs().Submit(background, job))
	equal(t, []any{stored().Tasks[0].Templates[0].Data, len(stored().Tasks[0].Artifacts)}, []any{"y", 0})

	job = webJob("1")
	job.Groups[0].Tasks[0].Templates = []Template{{Data: "x", Destination: "local/x", Perms: "rwx"}}
	fails(t, job.Validate(), ErrDocument, "Templates[0].Perms")
}

// The schemas do not describe these blocks, so their keys are compared with those of a job file.
func TestEveryKeyOfATasksBlocksIsOneOfAJobFile(t *testing.T) {
	written := must(ReadJobFile(JobSource{Text: withFiles})).JSON()
	for _, block := range []any{Template{}, TemplateWait{}, ChangeScript{}, Artifact{}, VolumeMount{}, LogPolicy{}, CheckRestart{}} {
		for _, key := range goKeys(reflect.TypeOf(block), nil) {
			contains(t, written, `"`+key+`":`)
		}
	}
}

func TestAJobIsCheckedAgainstARunnerThatIsNotOpened(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	local := Config{RunnerKind: RunnerLocal, Local: LocalSection{Root: absent}}
	file := must(ReadJobFile(JobSource{Path: "web.hcl", Text: `job "web" {
  all_at_once = true
  task "server" {
    driver = "docker"
    config {
      image      = "nginx:1.27"
      privileged = true
    }
  }
}`}))
	fails(t, errorOf(local.CheckJobFile(file)), ErrDocument, "web.hcl:4:")
	fails(t, errorOf(Config{Runner: &fakeRunner{}}.CheckJobFile(file)), ErrInvalid, "built-in")

	pods := Config{RunnerKind: RunnerKubernetes}
	pods.Kubernetes.Access.Kubeconfig = absent
	err := errorOf(pods.CheckJob(must(file.Job())))
	if errors.Is(err, ErrDisabled) && os.Getenv("CI") != "true" {
		t.Skip("the library has no Kubernetes runner: build it with FEATURES=default")
	}
	fails(t, err, ErrDocument, "trust.privileged")
	pods.Kubernetes.Runner.Trust = TrustAll()
	equal(t, strings.Count(must(pods.CheckJobFile(file)), "all_at_once has no effect"), 1)
	fails(t, errorOf(os.Stat(absent)), os.ErrNotExist, "")
}
