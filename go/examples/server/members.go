package main

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	fleetcore "github.com/fleetcore/fleetcore/go"
	"github.com/fleetcore/fleetcore/go/examples/internal/once"
)

// members knows which agent may speak for which machine. Each has a password of its own. The provisioner makes that
// for a machine that it launches. Any other agent makes one up, and with the join token ties it to a free name.
type members struct {
	engine    *fleetcore.Engine
	folder    string // It has a file for each name that has joined, with the digest of its password.
	joinToken string // Nobody may join if it is empty.
}

var (
	validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`) // It is also that of a file.
	numbered  = regexp.MustCompile(`^(.*)-[0-9]+$`)                      // As the server names its own machines.
)

var (
	errStranger = refusal{http.StatusUnauthorized, "the server does not know this name with this password"}
	errToken    = refusal{http.StatusForbidden, "the name and password are unknown, and the join token is wrong or missing"}
	errName     = refusal{http.StatusBadRequest, "a name is up to 128 letters, digits and ._-, and starts with a letter or digit"}
	errWeak     = refusal{http.StatusBadRequest, "a password has at least 32 bytes"}
	errTaken    = refusal{http.StatusConflict, "the name belongs to another machine"}
)

func (m members) authenticate(ctx context.Context, name, password string) error {
	launched, err := m.provisioning(ctx, name)
	if err != nil {
		return err
	}
	var known bool
	if launched != nil {
		known, err = m.engine.Provisioner().Authenticate(ctx, name, fleetcore.Credentials{Password: password, Nonce: launched.Nonce})
	} else if validName.MatchString(name) {
		var kept []byte
		kept, err = os.ReadFile(filepath.Join(m.folder, name))
		known = matches(kept, password)
	}
	if !known && (err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fleetcore.ErrInvalid)) {
		return errStranger
	}
	return err
}

// join may be repeated, and then needs no token.
func (m members) join(ctx context.Context, name, password, token string) error {
	switch err := m.authenticate(ctx, name, password); {
	case err != errStranger:
		return err
	case m.joinToken == "" || !matches(digest(m.joinToken), token):
		return errToken
	case !validName.MatchString(name):
		return errName
	case len(password) < 32:
		return errWeak
	}
	launched, err := m.provisioning(ctx, name)
	if err != nil {
		return err
	}
	pools, err := m.engine.Pools().List(ctx)
	if err != nil {
		return err
	}
	stem := numbered.FindStringSubmatch(name)
	isItsPool := func(it fleetcore.Pool) bool { return it.Spec.Name == stem[1] }
	if launched != nil || stem != nil && (stem[1] == "local" || slices.ContainsFunc(pools, isItsPool)) {
		return errTaken
	}
	kept, err := once.Write(filepath.Join(m.folder, name), digest(password))
	if err == nil && !matches(kept, password) {
		return errTaken
	}
	return err
}

// provisioning is nil unless the machine is the provisioner's.
func (m members) provisioning(ctx context.Context, name string) (*fleetcore.Provisioning, error) {
	machine, err := m.engine.Machines().Get(ctx, name)
	if errors.Is(err, fleetcore.ErrNotFound) || errors.Is(err, fleetcore.ErrInvalid) {
		return nil, nil
	}
	return machine.Provisioning, err
}

func digest(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// matches takes a time that says nothing about the secret, not even its length.
func matches(known []byte, offered string) bool {
	return subtle.ConstantTimeCompare(known, digest(offered)) == 1
}
