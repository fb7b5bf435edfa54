package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"
	"time"
)

const longestAnswer = 64 << 20

// errRefused is an answer that asking again will not change.
var errRefused = errors.New("the server refuses")

// A server is the agent's end of the connection.
type server struct {
	url            *url.URL
	client         *http.Client
	name, password string
	noted          atomic.Value
}

func newServer(address, caFile, name string) (*server, error) {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "https" && base.Scheme != "http" {
		return nil, errors.New("-server must be a URL such as https://fleet.example.com:4646")
	}
	if host := base.Hostname(); base.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, errors.New("plain HTTP is refused except on loopback: give -server an https URL")
	}
	trusted := new(tls.Config)
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return nil, err
		}
		trusted.RootCAs = x509.NewCertPool()
		if !trusted.RootCAs.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\ufeff"))) {
			return nil, fmt.Errorf("%s has no certificate in PEM", caFile)
		}
	}
	return &server{url: base, name: name, client: &http.Client{
		// This speaks HTTP/1.1, so a connection that has died unnoticed holds up only one message.
		Transport: &http.Transport{
			TLSClientConfig:     trusted,
			DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			TLSHandshakeTimeout: 10 * time.Second,
			IdleConnTimeout:     time.Minute,
			MaxIdleConnsPerHost: 4,
		},
		Timeout:       time.Minute,
		CheckRedirect: func(*http.Request, []*http.Request) error { return errors.New("redirects are not followed") },
	}}, nil
}

// join asks until the server says yes or no.
func (s *server) join(ctx context.Context, token string) error {
	for {
		_, err := s.post(ctx, "join", []byte(token))
		if err == nil || errors.Is(err, errRefused) {
			return err
		}
		s.note(ctx, err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

func (s *server) post(ctx context.Context, route string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url.JoinPath("agent", route).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth(url.QueryEscape(s.name), s.password)
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, longestAnswer))
	switch status := response.StatusCode; {
	case status < 300:
		return answer, err
	case status < 500 && status != http.StatusTooManyRequests:
		return nil, fmt.Errorf("%w: %.500q", errRefused, bytes.TrimSpace(answer))
	}
	return nil, fmt.Errorf("the server answers %s: %.500q", response.Status, bytes.TrimSpace(answer))
}

// note logs how a request went, if the one before went otherwise.
func (s *server) note(ctx context.Context, err error) {
	text := "connected as " + s.name
	if err != nil {
		text = err.Error()
	}
	if s.noted.Swap(text) != text && ctx.Err() == nil {
		log.Print(text)
	}
}
