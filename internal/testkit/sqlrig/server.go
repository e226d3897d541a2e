package sqlrig

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const startTimeout = 2 * time.Minute

var servers = map[Kind]*server{
	Postgres: {
		kind: Postgres, command: postgresCommand, stopSignal: syscall.SIGQUIT,
		dsn: func(addr, schema string) string {
			return "postgres://test@" + addr + "/postgres?sslmode=disable&search_path=" + schema
		},
	},
	MariaDB: {
		kind: MariaDB, command: mariaDBCommand, stopSignal: syscall.SIGKILL,
		dsn: func(addr, schema string) string { return "test@tcp(" + addr + ")/" + schema + "?parseTime=true" },
	},
}

type server struct {
	kind       Kind
	command    func(dir, port string) (*exec.Cmd, error)
	dsn        func(addr, schema string) string
	stopSignal syscall.Signal

	once   sync.Once
	err    error
	dir    string
	addr   string
	cmd    *exec.Cmd
	exited chan struct{}
	admin  *sql.DB
}

// Durable makes the next PostgreSQL that is started wait for the disk.
var Durable bool

func postgresCommand(dir, port string) (*exec.Cmd, error) {
	syncs := strconv.FormatBool(Durable)
	initdb, err := find("initdb", "/usr/lib/postgresql/*/bin")
	if err != nil {
		return nil, err
	}
	data := filepath.Join(dir, "data")
	create, err := confined(dir, initdb, "--username=test", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8", data)
	if err != nil {
		return nil, err
	}
	if out, err := create.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return confined(dir, filepath.Join(filepath.Dir(initdb), "postgres"), "-D", data,
		"--listen_addresses=127.0.0.1", "--port="+port, "--unix_socket_directories=", "--max_connections=400",
		"--fsync="+syncs, "--synchronous_commit="+syncs, "--full_page_writes="+syncs, "--shared_buffers=64MB",
		"--dynamic_shared_memory_type=mmap", "--deadlock_timeout=200ms", "--log_min_messages=fatal")
}

func mariaDBCommand(dir, port string) (*exec.Cmd, error) {
	if mysqld := os.Getenv("ONCEWARD_MYSQL_SERVER"); mysqld != "" {
		return mySQLCommand(mysqld, dir, port)
	}
	mariadbd, err := find("mariadbd", "/usr/sbin")
	if err != nil {
		return nil, err
	}
	// Without grant tables it starts on an empty directory, which saves the seconds of mariadb-install-db.
	return confined(dir, mariadbd, "--no-defaults", "--skip-grant-tables", "--datadir="+dir, "--tmpdir="+dir,
		"--secure-file-priv="+dir, "--socket=socket", "--bind-address=127.0.0.1", "--port="+port, "--skip-name-resolve",
		"--max-connections=400", "--character-set-server=utf8mb4", "--innodb-flush-log-at-trx-commit=0",
		"--innodb-doublewrite=0", "--innodb-file-per-table=0", "--innodb-log-file-size=32M", "--debug-no-sync")
}

// mySQLCommand serves the MariaDB kind with MySQL itself.
func mySQLCommand(mysqld, dir, port string) (*exec.Cmd, error) {
	common := []string{"--no-defaults", "--user=root", "--datadir=" + filepath.Join(dir, "data"), "--innodb-flush-method=nosync", "--innodb-doublewrite=0"}
	if out, err := exec.CommandContext(context.Background(), mysqld, append(common, "--initialize-insecure")...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("mysqld --initialize-insecure: %w\n%s", err, out)
	}
	grants := filepath.Join(dir, "grants.sql")
	if err := os.WriteFile(grants, []byte("CREATE USER test;\nGRANT ALL ON *.* TO test;\n"), 0o600); err != nil {
		return nil, err
	}
	cmd, err := confined(dir, mysqld, append(common, "--init-file="+grants, "--socket=socket", "--bind-address=127.0.0.1", "--port="+port,
		"--mysqlx=OFF", "--skip-log-bin", "--max-connections=400", "--innodb-flush-log-at-trx-commit=0", "--innodb-file-per-table=0")...)
	keepUser(cmd) // another might not be let into the folder that mysqld is in
	return cmd, errors.Join(err, os.Chown(dir, os.Getuid(), os.Getgid()))
}

// find looks on PATH and then where Debian keeps the program.
func find(name, debianDirs string) (string, error) {
	path, err := exec.LookPath(name)
	if found, _ := filepath.Glob(filepath.Join(debianDirs, name)); err != nil && len(found) > 0 {
		return found[len(found)-1], nil
	}
	return path, err
}

func (s *server) ensureStarted() error {
	s.once.Do(func() { s.err = s.start() })
	return s.err
}

func (s *server) start() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()

	var err error
	if s.dir, err = os.MkdirTemp("", "onceward-"+string(s.kind)); err != nil {
		return err
	}
	// The port stays taken while initdb works, so that no other test is given it meanwhile.
	reserved, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.addr = reserved.Addr().String()
	_, port, _ := net.SplitHostPort(s.addr)
	cmd, err := s.command(s.dir, port)
	if err := errors.Join(err, reserved.Close()); err != nil {
		return err
	}

	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = log, log
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	s.cmd, s.exited = cmd, make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(s.exited)
		cancel()
	}()

	if s.admin, err = sql.Open(s.kind.Driver(), s.dsn(s.addr, "")); err != nil {
		return err
	}
	for s.admin.PingContext(ctx) != nil {
		if ctx.Err() != nil {
			out, _ := os.ReadFile(log.Name())
			return fmt.Errorf("the server did not come up:\n%s", out)
		}
		time.Sleep(20 * time.Millisecond)
	}
	return nil
}

func (s *server) stop() {
	if s.admin != nil {
		_ = s.admin.Close()
	}
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(s.stopSignal)
		<-s.exited
	}
	_ = os.RemoveAll(s.dir)
	*s = server{kind: s.kind, command: s.command, dsn: s.dsn, stopSignal: s.stopSignal}
}
