package adapter

import (
	"log/slog"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/keys"
)

// A Tool is embedded in what is made from a Client, so that an adapter can read the Client's settings and users cannot.
// The zero Tool, for what needs no Client, has only the default Logger.
type Tool struct{ of *engine.Engine }

// ToolOf returns the Tool for e.
func ToolOf(e *engine.Engine) Tool { return Tool{e} }

func (t Tool) settings() engine.Settings {
	if t.of == nil {
		return engine.Settings{Logger: slog.Default()}
	}
	return t.of.Settings
}

// SettingsOf returns the settings of the Client behind a value that embeds a Tool.
func SettingsOf(tool interface{ settings() engine.Settings }) engine.Settings { return tool.settings() }

func (t Tool) client() *onceward.Client {
	runs := *t.of
	runs.Records = keys.Run
	return (*onceward.Client)(runs.Handle())
}

// ClientOf returns the Client behind a value that embeds a Tool.
func ClientOf(tool interface{ client() *onceward.Client }) *onceward.Client { return tool.client() }
