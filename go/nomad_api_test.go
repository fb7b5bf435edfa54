package fleetcore

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// served gives an engine with its API, and a way to ask that.
func served(t *testing.T, authorizer Authorizer) (*Engine, *NomadAPI, func(token, method, path, body string) *http.Response) {
	engine := must(Open(background, Config{}))
	t.Cleanup(func() { must(0, engine.Close()) })
	api, err := engine.NomadAPI(authorizer)
	if errors.Is(err, ErrDisabled) {
		t.Skip(err)
	}
	must(0, err)
	server := httptest.NewServer(http.StripPrefix("/nomad", api))
	t.Cleanup(server.Close)
	t.Cleanup(func() { must(0, api.Close()) })
	return engine, api, func(token, method, path, body string) *http.Response {
		request := must(http.NewRequest(method, server.URL+"/nomad/v1/"+path, strings.NewReader(body)))
		request.Header.Set("X-Nomad-Token", token)
		response := must(server.Client().Do(request))
		t.Cleanup(func() { response.Body.Close() })
		return response
	}
}

const apiJob = `{"Job": {"ID": "web", "TaskGroups": [{"Name": "app", "Tasks": [{"Name": "main", "Driver": "exec"}]}]},
	"Submission": {"Source": "as written"}}`

func TestNomadsAPIIsAHandlerThatIsClosedToAllButItsTokens(t *testing.T) {
	engine, _, ask := served(t, Authorizer{ReadToken: "r", WriteToken: "w"})
	equal(t, ask("", "GET", "jobs", "").StatusCode, 403)
	equal(t, ask("r", "PUT", "jobs", apiJob).StatusCode, 403)
	equal(t, ask("w", "PUT", "jobs", apiJob).StatusCode, 200)
	equal(t, ask("w", "PUT", "jobs", strings.Repeat(" ", longestBody+1)).StatusCode, 413)
	equal(t, ask("w", "DELETE", "var/none", "").StatusCode, 204)
	equal(t, ask("r", "GET", "job/web%2Fdispatch-1?x=%ff", "").StatusCode, 400)
	version := must(engine.Jobs().Versions(background, JobID{ID: "web"}))[0]
	equal(t, version.Source, `{"Source":"as written"}`)
	must(0, engine.Jobs().Check(background, version.Job))
	must(0, engine.Close())
	equal(t, ask("r", "GET", "jobs", "").StatusCode, 503)
}

func TestNomadsAPIAsksTheHostAndAPanicRefuses(t *testing.T) {
	var asked []Access
	_, _, ask := served(t, Authorizer{Allows: func(access Access) bool {
		asked = append(asked, access)
		if access.Action == ActionWriteVariable {
			panic("no")
		}
		return true
	}})
	equal(t, ask("t", "PUT", "var/a/b?namespace=team", "{}").StatusCode, 403)
	equal(t, asked[1:], []Access{{Token: "t", Action: ActionConnect}, {Token: "t", Action: ActionWriteVariable, Namespace: "team", Subject: "a/b"}})
}

func TestNomadsAPIReadsNoBodyOfAClientWithoutAToken(t *testing.T) {
	_, api, _ := served(t, Authorizer{WriteToken: "w"})
	body, response := strings.NewReader(apiJob), httptest.NewRecorder()
	api.ServeHTTP(response, httptest.NewRequest("PUT", "/v1/jobs", body))
	equal(t, []int{response.Code, body.Len()}, []int{403, len(apiJob)})
}

func TestNomadsAPIStreamsAndCloseEndsWhatIsOpen(t *testing.T) {
	_, api, ask := served(t, Authorizer{WriteToken: "w"})
	events := bufio.NewReader(ask("w", "GET", "event/stream?topic=Job", "").Body)
	equal(t, must(events.ReadString('\n')), "{}\n")
	waited := make(chan int)
	go func() { waited <- ask("w", "GET", "nodes?index=99", "").StatusCode }()
	equal(t, ask("w", "PUT", "jobs", apiJob).StatusCode, 200)
	equal(t, strings.Contains(must(events.ReadString('\n')), "JobRegistered"), true)
	must(0, api.Close())
	equal(t, <-waited, 503)
	_, err := io.ReadAll(events)
	equal(t, errors.Is(err, io.ErrUnexpectedEOF), true)
}
