import { createHash } from "node:crypto";
import { copyFileSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { findPython } from "../../src/sandbox/interpreters.ts";
import { scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";
import { BACKENDS, fakeHome, lacking, put } from "./support.ts";

afterEach(() => vi.unstubAllEnvs());

const script = (path: string, body: string) => put(path, `#!/bin/sh\n${body}\n`, 0o755);
function link(path: string, target: string) {
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
}

/** A home folder with the usual kinds of installation, and a canary wherever people keep keys. */
function machine() {
  const place = scratch();
  const home = fakeHome(place.folder);
  const at = (path: string) => join(home, path);
  const secrets = `.ssh/key .npmrc bin/keys.env lib/key .local/bin/keys.env .local/lib/key .local/share/keyrings/key
    .cargo/credentials.toml .cargo/config.toml .config/go/env go/src/key go/pkg/mod/cache/vcs/a/config .m2/settings.xml
    .nvm/key .nvm/v1/etc/npmrc dotfiles/lib/key dotfiles/.git/config chosen/lib/key other/node_modules/key
    scripts/lib/secrets.sh`
    .split(/\s+/)
    .map((path) => put(at(path), "canary"));
  for (const path of ["bin/mine", "bin/cat", "dotfiles/bin/deploy", "scripts/bin/ship"])
    secrets.push(script(at(path), "echo canary"));
  link(at("scripts/bin/alias"), "/bin/true");

  script(at(".nvm/v1/bin/tool"), 'cat "$(dirname "$0")/../lib/data"');
  put(at(".nvm/v1/lib/data"), "installed\n");
  link(at(".nvm/v1/share"), at(".ssh"));
  script(at(".local/share/apps/app/bin/app"), "echo linked");
  put(at(".local/share/apps/app/lib/app.jar"), "");
  link(at(".local/bin/app"), "../share/apps/app/bin/app");
  link(at(".local/bin/key"), at(".ssh/key"));
  copyFileSync("/bin/echo", at("bin/compiled"));
  script(at("pnpm/launched"), 'basedir=$(dirname "$0")\nexec "$basedir/global/node_modules/a/cli"');
  script(at("pnpm/global/node_modules/a/cli"), "echo launched");
  script(at(".asdf/shims/managed"), "exit 1");
  script(at(".asdf/installs/managed/2.1/bin/managed"), "echo managed");
  put(at(".asdf/installs/managed/2.1/lib/data"), "");
  put(join(place.workspace, ".tool-versions"), "managed 2\nother ../../chosen\n");
  script(at("chosen/bin/chosen"), "");
  link(join(place.workspace, "redirected"), at("chosen/bin"));
  link(join(place.workspace, "bin/chosen"), at("chosen/bin/chosen"));
  script(at("other/node_modules/.bin/other"), "");

  for (const name of [".cargo/bin/cargo", "go/bin/go", "bin/mvn", ".nvm/v1/bin/engine"]) {
    mkdirSync(dirname(at(name)), { recursive: true });
    copyFileSync("/bin/true", at(name));
  }
  const downloads = `.cargo/registry/cache/r/a.crate .cargo/registry/index/r/a .rustup/settings.toml
    .rustup/toolchains/stable/a go/pkg/mod/cache/download/a.zip .m2/repository/a.jar`
    .split(/\s+/)
    .map((path) => put(at(path), "+"));
  const folders =
    "bin .local/bin .nvm/v1/bin .cargo/bin go/bin pnpm .asdf/shims dotfiles/bin scripts/bin other/node_modules/.bin .";
  const changeable = ["", ".", "../home/chosen/bin", ...["bin", "redirected"].map((it) => join(place.workspace, it))];
  vi.stubEnv("PATH", [...folders.split(" ").map(at), ...changeable, "/usr/bin", "/bin"].join(":"));
  return { ...place, at, secrets, downloads };
}

test.for(BACKENDS)("under %s the programs on PATH run, and no key beside them is read", async (backend, { skip }) => {
  skip(...lacking(backend));
  const { workspace, stateDir, at, secrets, downloads } = machine();
  const runtime = await openRuntime({ workspace, stateDir, sandbox: { backend }, history: false });
  const run = async (line: string, place = workspace) => {
    await using session = await runtime.open({ workspace: place });
    return (await session.exec(["bash", "-c", line])).stdout;
  };
  const programs = "tool; app; compiled compiled; launched; managed; mine; deploy; ship";
  expect(await run(`${programs}; cat ${secrets.join(" ")}`)).toBe("installed\nlinked\ncompiled\nlaunched\nmanaged\n");

  const crate = "$CARGO_HOME/registry/cache/r/a.crate";
  const found = `cargo; cat ${crate} $RUSTUP_HOME/settings.toml $(echo $GOPROXY | sed 's|file://||; s|,.*||')/a.zip`;
  const spoil = `for path in ${[...downloads, at(".nvm/v1/lib/data"), crate].join(" ")}; do echo x >> $path && echo $path; done`;
  const build = "mkdir -p $GOCACHE; echo built >> $GOCACHE/a; cat $GOCACHE/a";
  expect(await run(`${found} ${at(".m2/repository/a.jar")}; ${spoil}; ${build}`)).toBe("++++built\n");
  expect(downloads.map((path) => readFileSync(path, "utf8")).join("")).toBe("++++++");
  expect([await run(build), await run(build, scratch().workspace)]).toEqual(["built\nbuilt\n", "built\n"]);
});

test("a script of the user's own runs once it is granted", async ({ skip }) => {
  skip(...lacking("landlock"));
  const { workspace, stateDir } = machine();
  const runtime = await openRuntime({ workspace, stateDir, sandbox: { read: ["~/dotfiles/bin", "~/.local/bin"] } });
  const session = await runtime.open();
  expect((await session.exec(["sh", "-c", "deploy; app"])).stdout).toBe("canary\nlinked\n");
});

test("the environment that Poetry keeps for the workspace is the session's", async () => {
  const { folder, workspace, stateDir } = scratch();
  const home = fakeHome(folder);
  const { base } = await findPython({ workspace, stateDir });
  const hash = createHash("sha256").update(workspace).digest("base64url").slice(0, 8);
  const [own, other] = [hash, "zzzzzzzz"].map((it) => join(home, `.cache/pypoetry/virtualenvs/shop-${it}-py3.12`));
  for (const venv of [own, other]) {
    link(join(venv, "bin/python"), base);
    put(join(venv, "pyvenv.cfg"), "");
  }
  put(join(workspace, "poetry.lock"), "");
  expect((await findPython({ workspace, stateDir })).env.VIRTUAL_ENV).toBe(own);
});
