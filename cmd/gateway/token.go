package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/internal/config"
	"github.com/roomcast/roomcast/internal/names"
)

type tokenCommand struct {
	User  string          `required:"" placeholder:"ID" help:"The user's id."`
	Read  []names.Pattern `sep:"none" placeholder:"ROOM" help:"A room that the user may read, or a prefix followed by *. Repeat the flag for more rooms; a comma counts as part of a name."`
	Write []names.Pattern `sep:"none" placeholder:"ROOM" help:"A room that the user may write to, in the same form as --read."`
	Info  string          `placeholder:"JSON" help:"Details of the user that other members see in presence."`
	TTL   config.Duration `default:"1h" help:"How long the token is valid."`

	Config  string         `group:"Signing" type:"homepath" placeholder:"FILE" help:"The gateway's TOML file, to take the settings below from."`
	Signing config.Signing `group:"Signing" embed:""`
}

func (*tokenCommand) Help() string {
	return `Example:

  gateway token --jwt-secret "$SECRET" --user ada --read 'team:*' --write lobby --ttl 1h`
}

func (c *tokenCommand) Run(sources *config.Sources) error {
	if err := c.Signing.Complete(sources); err != nil {
		return err
	}
	if c.Signing.JWTSecret == "" {
		return errors.New("set --jwt-secret (GATEWAY_JWT_SECRET) to the gateway's secret")
	}
	info, err := auth.CompactInfo([]byte(c.Info))
	if err != nil {
		return err
	}
	now := time.Now()
	token, err := auth.Mint(c.Signing.Options(), auth.Token{
		User: c.User, Info: info, IssuedAt: now, Expires: now.Add(c.TTL.Duration), Grants: auth.Grants{Read: c.Read, Write: c.Write},
	})
	if err == nil {
		fmt.Println(token)
	}
	return err
}
