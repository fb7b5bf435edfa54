package fleetcore

/*
#include <fleetcore.h>

uint32_t fleetcore_go_credentials(uintptr_t, fleetcore_call *);
*/
import "C"

import (
	"context"
	"time"
)

// EC2Settings describe the EC2 broker. Region and one source of credentials are required: either
// Credentials here, or Config.CredentialProvider.
type EC2Settings struct {
	_               growing
	Region          string
	Credentials     CredentialSource
	Endpoint        string            // The region's own by default.
	CAFile          string            `wire:"ca_file"` // Certificates to trust, in PEM.
	Images          map[string]string // An image id for amd64, arm64 or both.
	VPC             string
	Subnets         []string
	SecurityGroups  []string
	InstanceProfile string
	KeyName         string
	Tags            map[string]string
	UserData        string
	EncryptRootDisk bool
	InstanceTypes   []string           // Only these are offered; all by default.
	Prices          map[string]float64 // By instance type, in place of spot prices.

	// AllowIMDSv1 leaves it to the image and the account whether the metadata service needs a token.
	AllowIMDSv1 bool `wire:"allow_imdsv1"`
	// MetadataHopLimit is 1 by default, which keeps bridged containers from the user data and the role.
	MetadataHopLimit int
}

// A CredentialSource says where the EC2 broker's credentials come from. Set one field. No other
// source is tried, and an instance's metadata service never is.
type CredentialSource struct {
	_           growing
	Keys        *AWSCredentials
	File        *CredentialFile
	Environment bool `wire:"environment,null"` // AWS_ACCESS_KEY_ID and its companions.
	Callback    bool `wire:"callback,null"`    // Config.CredentialProvider, which implies this.
}

// A CredentialFile is AWS's shared credentials file.
type CredentialFile struct {
	_       growing
	Path    string // That of AWS's own tools by default.
	Profile string
}

// AWSCredentials sign requests. They print without their secrets.
type AWSCredentials struct {
	_               growing
	AccessKeyID     string
	SecretAccessKey string
	SessionToken    string
	ExpiresAt       time.Time // Never, if zero.
}

// String leaves the keys out.
func (AWSCredentials) String() string { return "AWSCredentials{...}" }

// GoString leaves the keys out.
func (c AWSCredentials) GoString() string { return c.String() }

// A CredentialProvider is asked before the EC2 broker's first request, and again when the
// credentials run out or are refused.
type CredentialProvider interface {
	Credentials(ctx context.Context) (AWSCredentials, error)
}

func (f *frame) credentialProvider(provider CredentialProvider) *C.fleetcore_credential_provider {
	if provider == nil {
		return nil
	}
	table := sized[C.fleetcore_credential_provider](f)
	table.credentials = function(C.fleetcore_go_credentials)
	return table
}

//export fleetcore_go_credentials
func fleetcore_go_credentials(handle C.uintptr_t, native *C.fleetcore_call) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		keys, err := c.config.CredentialProvider.Credentials(c.ctx)
		if err != nil {
			return err
		}
		var expiry C.uint64_t
		if !keys.ExpiresAt.IsZero() {
			expiry = C.uint64_t(max(keys.ExpiresAt.UnixNano(), 1))
		}
		c.check(C.fleetcore_call_add_aws_credentials(c.native, c.text("AccessKeyID", keys.AccessKeyID),
			c.text("SecretAccessKey", keys.SecretAccessKey), c.text("SessionToken", keys.SessionToken), expiry, c.err))
		return nil
	})
}
