// Imitates the stage `base` of deploy/Dockerfile with this machine's files. It runs none of that stage's commands.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { appendFile, chmod, cp, lstat, mkdir, realpath, rename, symlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { run, stdoutOf } from "../../src/playground/child.ts";
import { findDeliveryProgram } from "../../src/playground/delivery-programs.ts";
import type { Stage } from "./dockerfile.ts";

export const TAG = "test";

/** What the daemon relies on in debian:12-slim, and the file that installing ca-certificates makes. */
const OF_DEBIAN = [
  ...["sh", "dash", "cat", "prlimit", "setpriv"].map((name) => `/usr/bin/${name}`),
  "/etc/ssl/certs/ca-certificates.crt",
];
const LEFT_OUT = /^\/usr\/share\/(doc|man|locale)\//;

interface Contents {
  /** Each path in the image, and the file of this machine that goes there. */
  files: Map<string, string>;
  passwd: string;
}

/** The path of an OCI layout. Compressing it takes seconds, so it is kept in `work`. */
export async function baseLayout(stage: Stage, work: string, staging: string): Promise<string> {
  const { files, passwd } = await contentsOf(stage);
  const key = createHash("sha256").update(passwd);
  for (const [to, from] of files) key.update(`${to} ${from} ${(await lstat(from)).mtimeMs}\n`);
  const kept = join(work, `base-${key.digest("hex").slice(0, 12)}`);
  if (existsSync(kept)) return kept;

  const [root, layout] = [join(staging, "base-root"), join(staging, "base-layout")];
  for (const [to, from] of files) await cp(from, join(root, to), { verbatimSymlinks: true });
  for (const library of await librariesOf([...files.values()])) {
    // The loader is named by its path. It finds the others in /usr/lib, wherever this machine keeps them.
    const path = basename(library).startsWith("ld-") ? library : join("usr/lib", basename(library));
    await cp(library, join(root, path), { dereference: true });
  }
  await symlink("usr/bin", join(root, "bin"));
  await appendFile(join(root, "etc/passwd"), passwd);
  await mkdir(join(root, "tmp"));
  await chmod(join(root, "tmp"), 0o1777);

  await stdoutOf(["umoci", "init", `--layout=${layout}`]);
  await stdoutOf(["umoci", "new", `--image=${layout}:${TAG}`]);
  await stdoutOf(["umoci", "config", `--image=${layout}:${TAG}`, "--config.env=PATH=/usr/local/bin:/usr/bin:/bin"]);
  await addLayer(layout, root);
  await rename(layout, kept);
  return kept;
}

export async function addLayer(layout: string, root: string): Promise<void> {
  await stdoutOf(["tar", "-C", root, "--owner=0", "--group=0", "--numeric-owner", "-cf", `${root}.tar`, "."]);
  await stdoutOf(["umoci", "raw", "add-layer", `--image=${layout}:${TAG}`, `${root}.tar`]);
}

async function contentsOf({ instructions }: Stage): Promise<Contents> {
  const contents = { files: new Map(OF_DEBIAN.map((path) => [path, path])), passwd: "" };
  for (const { keyword, text } of instructions) {
    if (keyword === "RUN") for (const command of text.split("&&")) await imitate(command.trim(), contents);
    else if (keyword === "COPY" && text.endsWith("/")) await standIn(text.split(/\s+/), contents);
    else throw new Error(`hack/nodes/base-image.ts does not know ${keyword} ${text}`);
  }
  return contents;
}

async function imitate(command: string, contents: Contents): Promise<void> {
  const [, packages] = /^apt-get install(?: --\S+)* (.+)$/.exec(command) ?? [];
  const [, uid, user] = /^useradd --uid=(\d+)(?: --\S+)* (\w+)$/.exec(command) ?? [];
  if (packages) {
    for (const path of (await stdoutOf(["dpkg-query", "--listfiles", ...packages.split(" ")])).split("\n")) {
      if (!path.startsWith("/") || LEFT_OUT.test(path) || !existsSync(path)) continue;
      // By its real directory, since /bin and /lib are links.
      const real = join(await realpath(dirname(path)), basename(path));
      if (!(await lstat(real)).isDirectory() && dirname(path) !== "/") contents.files.set(real, real);
    }
  } else if (user) contents.passwd += `${user}:x:${uid}:100::/home/${user}:/usr/sbin/nologin\n`;
  else if (!["apt-get update", "rm -rf /var/lib/apt/lists/*"].includes(command)) {
    throw new Error(`hack/nodes/base-image.ts does not know RUN ${command}`);
  }
}

async function standIn(words: string[], { files }: Contents): Promise<void> {
  const options = { env: process.env, say: console.error, signal: new AbortController().signal };
  const directory = words.at(-1) ?? "";
  for (const name of words.slice(0, -1).map((source) => basename(source))) {
    if (name === "node") files.set(join(directory, name), process.execPath);
    else if (name === "helm" || name === "kustomize") {
      files.set(join(directory, name), await realpath(await findDeliveryProgram(name, options)));
    } else if (name !== "LICENSE") throw new Error(`hack/nodes/base-image.ts has no stand-in for ${name}`);
  }
}

async function librariesOf(paths: string[]): Promise<Set<string>> {
  const programs: string[] = [];
  for (const path of paths) {
    const found = await lstat(path);
    if (found.isFile() && found.mode & 0o111) programs.push(path);
  }
  // It fails for scripts and static programs, and goes on to the next.
  const { stdout } = await run(["ldd", ...programs]);
  return new Set(stdout.match(/\/\S+(?= \(0x)/g));
}
