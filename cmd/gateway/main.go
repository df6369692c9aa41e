// Command gateway is Roomcast: a WebSocket chat and push gateway. This package
// only reads the command line and wires the others together.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/roomcast/roomcast/internal/config"
)

type commands struct {
	Serve   serveCommand   `cmd:"" help:"Run the gateway."`
	Token   tokenCommand   `cmd:"" help:"Print a client's token."`
	Tail    tailCommand    `cmd:"" help:"Print a room's messages as they come, as JSON lines."`
	Publish publishCommand `cmd:"" help:"Send a message, or each line of standard input, to a room."`
	Check   checkCommand   `cmd:"" help:"Validate the configuration and exit."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

// hangups gets SIGHUP. One that comes during a reload waits there, and leads to another.
var hangups = make(chan os.Signal, 1)

var negativeNumberAsFlag = regexp.MustCompile(`unknown flag -\d`)

func newParser(into *commands, sources *config.Sources) *kong.Kong {
	return kong.Must(into, append(config.Readers(), kong.Name("gateway"), kong.Resolvers(sources),
		kong.Description("Roomcast, a WebSocket chat and push gateway. To try it: gateway serve --dev"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, WrapUpperBound: 120}))...)
}

func main() {
	args := os.Args[1:]
	if len(args) > 0 && args[0] == "serve" {
		signal.Notify(hangups, syscall.SIGHUP) // before all else, since until now it ends the process
	}
	sources := new(config.Sources)
	parser := newParser(new(commands), sources)
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = append(args[1:], "--help")
	case args[0] == "--version":
		args[0] = "version"
	}
	command, err := parser.Parse(args)
	if err != nil && strings.HasPrefix(args[0], "-") {
		err = errors.New("a command comes first, as in: gateway serve --dev")
	} else if err != nil && args[0] == "publish" && negativeNumberAsFlag.MatchString(err.Error()) {
		err = errors.New("data that starts with - needs -- before it, as in: gateway publish lobby -- -5")
	}
	if err == nil {
		err = command.Run(sources)
	}
	if err != nil {
		exit(err)
	}
}

type checkCommand struct{ config.Settings }

func (c *checkCommand) Run(sources *config.Sources) error {
	if err := c.Complete(sources); err != nil {
		return err
	}
	for _, warning := range c.Warnings {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
	fmt.Printf("The configuration is valid. Room rules: %d.\n", len(c.Rules.List))
	return nil
}

// releaseVersion is the version of a release archive, set by the linker.
var releaseVersion string

func version() string {
	if info, known := debug.ReadBuildInfo(); releaseVersion == "" && known {
		return info.Main.Version
	}
	return releaseVersion
}

type versionCommand struct{}

func (versionCommand) Run() error {
	fmt.Printf("roomcast %s (%s, %s/%s)\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
