package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"cmp"
	"errors"
	"strings"
)

// A JobSource says where a job file, in Nomad HCL or API JSON, comes from. Set Path, Text or both.
type JobSource struct {
	_    growing
	Path string // The file to read; or with Text, only the name that errors give.
	Text string
	// Folder is where file() works. By default that is the folder of a file that is read from Path,
	// and none for Text.
	Folder        string
	Variables     map[string]string // Over every other source. Lists and maps are written in HCL.
	VariableFiles []VariableFile    // Each over the environment and the earlier ones.
	Environment   []string          // As os.Environ gives it. Only NOMAD_VAR_x entries are read.
	Files         map[string]string // Paths with their contents, which file() finds before any in the folder.
	Seed          uint64            // Unless it is zero, uuidv4() gives the same ids for the same seed.
}

// A VariableFile holds variables, in HCL or JSON. Set Path, Text or both.
type VariableFile struct {
	_    growing
	Path string // The file to read; or with Text, only the name that errors give.
	Text string
}

// A JobFile is a job as it was written, with its expressions evaluated.
type JobFile struct {
	json      string
	job       string
	positions string
	err       error
}

// ParseJob reads and validates a job in Nomad HCL or API JSON. For variables and file(), use
// [ReadJobFile]. What is wrong is [ErrDocument], with each problem's position.
func ParseJob(text string) (Job, error) {
	file, err := ReadJobFile(JobSource{Text: text})
	if err != nil {
		return Job{}, err
	}
	return file.Job()
}

// ReadJobFile reads a job file. It checks names and types; [JobFile.Job] checks the values.
// What is wrong with either is [ErrDocument].
func ReadJobFile(source JobSource) (*JobFile, error) {
	var read JobFile
	err := native(func(f *frame) status {
		file, text := f.jobfileOutput(), new(*C.char)
		f.check(C.fleetcore_jobfile_read(f.source(source), file, f.err))
		f.check(C.fleetcore_jobfile_json(*file, text, f.err))
		read.json = C.GoString(*text)
		read.err = native(func(f *frame) status {
			f.check(C.fleetcore_jobfile_resolved_json(*file, text, f.err))
			read.job = C.GoString(*text)
			f.check(C.fleetcore_jobfile_positions(*file, text, f.err))
			read.positions = C.GoString(*text)
			return C.FLEETCORE_STATUS_OK
		})
		return C.FLEETCORE_STATUS_OK
	})
	if err != nil {
		return nil, err
	}
	return &read, nil
}

// JSON gives the job as indented Nomad API JSON, {"Job": ...}, with null for what was not written.
func (j *JobFile) JSON() string { return j.json }

// Job gives the job with its defaults and inherited settings, or every problem that makes it invalid.
func (j *JobFile) Job() (job Job, err error) {
	if j.err != nil {
		return job, j.err
	}
	err = unmarshal(j.job, &job)
	return job, err
}

// Validate gives every problem that would make a submission refuse the job, short of the runner's.
func (j Job) Validate() error {
	return native(func(f *frame) status {
		return C.fleetcore_jobfile_validate(f.job(j), new(*C.fleetcore_job), f.err)
	})
}

// CheckJob gives every problem that makes the job invalid, or that the configuration's built-in runner would
// refuse, as [ErrDocument]. It opens no engine, reads no file and contacts nothing. The warnings are the job's
// settings that have no effect, one a line.
func (c Config) CheckJob(job Job) (warnings string, err error) {
	return c.check(func(f *frame) *C.fleetcore_jobfile { return f.job(job) })
}

// CheckJobFile is like [Config.CheckJob], and its problems name the file and line.
func (c Config) CheckJobFile(file *JobFile) (warnings string, err error) {
	return c.check(func(f *frame) *C.fleetcore_jobfile { return f.asRead(file) })
}

func (c Config) check(file func(*frame) *C.fleetcore_jobfile) (string, error) {
	if c.Runner != nil {
		return "", errorf(ErrInvalid, "only a built-in runner is asked without an engine: call your Runner's Check yourself")
	}
	return requestWithoutEngine[string](func(f *frame) status {
		return C.fleetcore_jobfile_check(file(f), f.configuration(c), f.result, f.err)
	})
}

func (f *frame) jobfileOutput() **C.fleetcore_jobfile {
	file := new(*C.fleetcore_jobfile)
	f.onExit(func() { C.fleetcore_jobfile_free(*file) })
	return file
}

func (f *frame) job(job Job) *C.fleetcore_jobfile {
	job.Name = cmp.Or(job.Name, job.ID)
	file := f.jobfileOutput()
	f.check(C.fleetcore_jobfile_build(f.json("job", job), file, f.err))
	return *file
}

func (f *frame) asRead(read *JobFile) *C.fleetcore_jobfile {
	if read == nil {
		f.refuse("file", errors.New("it is nil"))
	} else if read.err != nil {
		panic(abort{read.err})
	}
	file := f.jobfileOutput()
	f.check(C.fleetcore_jobfile_build(f.copy(read.job), file, f.err))
	f.check(C.fleetcore_jobfile_set_positions(*file, f.copy(read.positions), f.err))
	return *file
}

func (f *frame) source(from JobSource) *C.fleetcore_job_source {
	source := sized[C.fleetcore_job_source](f)
	source.path, source.folder = f.optional("Path", from.Path), f.optional("Folder", from.Folder)
	if from.Text != "" || from.Path == "" {
		source.text = f.text("Text", from.Text)
	}
	source.variables, source.variable_count = f.pairs("Variables", from.Variables), C.size_t(len(from.Variables))
	source.files, source.file_count, source.seed = f.pairs("Files", from.Files), C.size_t(len(from.Files)), C.uint64_t(from.Seed)
	files, firstFile := array[C.fleetcore_variable_file](f, len(from.VariableFiles))
	source.variable_files, source.variable_file_count = firstFile, size(files)
	for i, file := range from.VariableFiles {
		files[i].size, files[i].path = C.sizeof_fleetcore_variable_file, f.optional("VariableFiles", file.Path)
		if file.Text != "" || file.Path == "" {
			files[i].text = f.text("VariableFiles", file.Text)
		}
	}
	// Other variables are none of our business, and need not be UTF-8.
	var environment []string
	for _, entry := range from.Environment {
		if strings.HasPrefix(entry, "NOMAD_VAR_") {
			environment = append(environment, entry)
		}
	}
	source.environment, source.environment_count = f.texts("Environment", environment), size(environment)
	return source
}
