/* The command line, and the commands `parse` and `constraints`. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

extern char **environ;

static const char USAGE[] =
    "usage: harness run [--store FILE | --etcd URL] [RUNNER] [--promote] [VARIABLES]\n"
    "                   [--put PATH:KEY=VALUE] [--meta KEY=VALUE] [--payload FILE] JOB...\n"
    "       harness check [RUNNER] [VARIABLES] JOB...\n"
    "       harness parse [VARIABLES] JOB\n"
    "       harness constraints TEXT\n"
    "       harness --help | --version\n"
    "\n"
    "run          rolls out each job file in turn as processes on this computer, then stops them;\n"
    "             waits for a batch job, and for one child of a periodic or parameterized job\n"
    "check        says what the runner would refuse; runs, fetches and contacts nothing\n"
    "parse        prints a job file as Nomad API JSON\n"
    "constraints  prints machine constraints in canonical form\n"
    "\n"
    "--store FILE      keeps the state in FILE, so that a run that was killed can carry on\n"
    "--etcd URL[,URL]  keeps the state in etcd; a second run follows, and takes over if the first dies\n"
    "--promote         promotes healthy canaries without asking\n"
    "--put PATH:KEY=VALUE\n"
    "                  sets an item of the variable that templates read as nomadVar \"PATH\"\n"
    "--meta KEY=VALUE  gives a key of meta to the dispatch of a parameterized job\n"
    "--payload FILE    gives it a payload\n"
    "\n"
    "RUNNER:\n"
    "--kubeconfig FILE runs docker jobs as pods of that cluster, in its context's namespace\n"
    "--docker SOCKET   runs them as containers on this computer, through that socket of Docker or Podman\n"
    "--trust           lets jobs have host paths, the host's network, privileges and capabilities\n"
    "--volume NAME=DIR has every machine offer that directory as a host volume\n"
    "\n"
    "VARIABLES, of the job file:\n"
    "--var NAME=VALUE  sets a variable, over every other source\n"
    "--var-file FILE   reads variables, over NOMAD_VAR_NAME and earlier files\n"
    "\n"
    "The exit code is 0 if all succeeded, 1 if not, and 2 for a wrong command line.\n";

static int usage_error(const char *why, const char *what) {
    complain("harness: %s%s\nTry 'harness --help'.", why, what);
    return EXIT_USAGE;
}

static int exit_code(bool succeeded) {
    if (fflush(stdout) != 0) {
        succeeded = complain("harness: cannot write: %s", strerror(errno));
    } else if (ferror(stdout)) {
        /* An earlier write failed, and errno has since been reused. */
        succeeded = complain("harness: cannot write: some output was lost");
    }
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool parse(const options *options) {
    fleetcore_job_source source = options->source;
    fleetcore_jobfile *file;
    fleetcore_error *error;
    const char *json;
    source.path = options->paths[0];
    if (!ok(fleetcore_jobfile_read(&source, &file, &error), &error)) return false;
    bool fine = ok(fleetcore_jobfile_json(file, &json, &error), &error);
    if (fine) puts(json);
    fleetcore_jobfile_free(file);
    return fine;
}

static bool constraints(const char *text) {
    fleetcore_result *result;
    fleetcore_error *error;
    if (!ok(fleetcore_constraints_parse(text, &result, &error), &error)) return false;
    puts(result->constraints->text);
    fleetcore_result_free(result);
    return true;
}

/* Whether `**words` is the option `name`. Its value is after = or the next word; NULL if missing. */
static bool option(char ***words, const char *name, char **value) {
    size_t length = strlen(name);
    char *word = **words;
    if (strncmp(word, name, length) != 0 || (word[length] != '\0' && word[length] != '=')) return false;
    *value = word[length] == '=' ? word + length + 1 : (*words)[1] ? *++*words : NULL;
    return true;
}

/* Splits KEY=VALUE in place. */
static bool split(char *text, fleetcore_pair *pair) {
    char *equals = text ? strchr(text, '=') : NULL;
    if (!equals) return false;
    *equals = '\0';
    *pair = (fleetcore_pair){text, equals + 1};
    return true;
}

/* Splits PATH:KEY=VALUE in place. */
static bool split_put(char *text, put *put) {
    char *colon = text ? text + strcspn(text, ":=") : NULL;
    if (!colon || *colon != ':') return false;
    *colon = '\0';
    put->path = text;
    return split(colon + 1, &put->item);
}

/* Runs `run`, `check` or `parse`. */
static int job_command(int count, char **words) {
    fleetcore_pair variables[count], meta[count], volumes[count];
    fleetcore_variable_file variable_files[count];
    put puts[count];
    const char *paths[count];
    bool is_run = strcmp(*words, "run") == 0, is_parse = strcmp(*words, "parse") == 0, only_paths = false;
    options options = {.promotion = ASK, .meta = meta, .puts = puts, .paths = paths, .runner.volumes = volumes};
    runner *runner = &options.runner;
    fleetcore_job_source *source = &options.source;
    *source = (fleetcore_job_source){
        .size = sizeof *source, .variables = variables, .variable_files = variable_files};
    source->environment = (const char *const *)environ;
    while (environ[source->environment_count]) source->environment_count++;

    while (*++words) {
        char *word = *words, *value = word;
        if (only_paths || word[0] != '-') {
            paths[options.path_count++] = word;
        } else if (strcmp(word, "--") == 0) {
            only_paths = true;
        } else if (strcmp(word, "--help") == 0) {
            return exit_code(fputs(USAGE, stdout) >= 0);
        } else if (is_run && strcmp(word, "--promote") == 0) {
            options.promotion = PROMOTE;
        } else if (is_run && option(&words, "--store", &value)) {
            options.store = value;
        } else if (is_run && option(&words, "--etcd", &value)) {
            options.etcd = value;
        } else if (!is_parse && option(&words, "--kubeconfig", &value)) {
            runner->kubeconfig = value;
        } else if (!is_parse && option(&words, "--docker", &value)) {
            runner->docker = value;
        } else if (!is_parse && strcmp(word, "--trust") == 0) {
            runner->trust = true;
        } else if (!is_parse && option(&words, "--volume", &value)) {
            if (!split(value, &volumes[runner->volume_count++])) return usage_error("--volume needs NAME=DIR", "");
        } else if (is_run && option(&words, "--payload", &value)) {
            options.payload = value;
        } else if (is_run && option(&words, "--meta", &value)) {
            if (!split(value, &meta[options.meta_count++])) return usage_error("--meta needs KEY=VALUE", "");
        } else if (is_run && option(&words, "--put", &value)) {
            if (!split_put(value, &puts[options.put_count++])) return usage_error("--put needs PATH:KEY=VALUE", "");
        } else if (option(&words, "--var-file", &value)) {
            variable_files[source->variable_file_count++] =
                (fleetcore_variable_file){.size = sizeof *variable_files, .path = value};
        } else if (option(&words, "--var", &value)) {
            if (!split(value, &variables[source->variable_count++]))
                return usage_error("--var needs NAME=VALUE", "");
        } else {
            return usage_error("unknown option ", word);
        }
        if (word[0] == '-' && !only_paths && (!value || !*value))
            return usage_error("missing value for ", word);
    }
    if (options.store && options.etcd) return usage_error("give either --store or --etcd", "");
    if (runner->kubeconfig && runner->docker) return usage_error("give either --kubeconfig or --docker", "");
    if (options.path_count == 0) return usage_error("no job file was given", "");
    if (is_parse && options.path_count > 1) return usage_error("parse takes one job file", "");
    bool succeeded = is_run ? run(&options) : is_parse ? parse(&options) : check(&options);
    signals_pass_on();
    return exit_code(succeeded);
}

int main(int count, char **words) {
    if (count < 2) return usage_error("no command was given", "");
    const char *command = words[1];
    if (strcmp(command, "--help") == 0 || strcmp(command, "-h") == 0)
        return exit_code(fputs(USAGE, stdout) >= 0);
    if (strcmp(command, "--version") == 0)
        return exit_code(printf("fleetcore %s\n", fleetcore_version()) >= 0);
    if (strcmp(command, "constraints") == 0) {
        return count == 3 ? exit_code(constraints(words[2])) : usage_error("constraints takes one text", "");
    }
    if (strcmp(command, "run") != 0 && strcmp(command, "check") != 0 && strcmp(command, "parse") != 0)
        return usage_error("unknown command ", command);
    return job_command(count, words + 1);
}
