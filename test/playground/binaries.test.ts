import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findBinaries } from "../../src/playground/binaries.ts";
import { stdoutOf } from "../../src/playground/child.ts";
import { directoriesToAdd, findDeliveryProgram } from "../../src/playground/delivery-programs.ts";
import { HELM_VERSION, KUSTOMIZE_VERSION, PROGRAMS, releaseOf, releaseOfTool } from "../../src/playground/releases.ts";
import { scratchDir } from "../support/scratch.ts";

const NEEDED = ["etcd", "kube-apiserver", "kubectl"] as const;
const TOOLS = ["helm", "kustomize"] as const;

const script = (name) => `#!/bin/sh\necho I am ${name}\n`;
const sha256 = (data) => createHash("sha256").update(data).digest("hex");

function dirWith(...programs) {
  const dir = scratchDir();
  for (const program of programs) writeFileSync(join(dir, program), script(program), { mode: 0o755 });
  return dir;
}

/** Every call has a mirror, a conda client or a platform that keeps it from the real releases. */
function find(programs, env, platform = "linux") {
  return findBinaries(programs, { env, platform, say: () => {}, signal: new AbortController().signal });
}

/** Serves stand-ins for the programs, laid out as their makers do, behind a redirect. */
async function startMirror(version = "1.34.3") {
  const files = new Map();
  for (const program of [...PROGRAMS, ...TOOLS]) {
    const { file, checksums, member } = TOOLS.includes(program) ? releaseOfTool(program) : releaseOf(program, version);
    let content = Buffer.from(script(program));
    if (member) {
      const dir = scratchDir();
      mkdirSync(join(dir, dirname(member)), { recursive: true });
      writeFileSync(join(dir, member), content);
      content = execFileSync("tar", ["-czf", "-", "-C", dir, member]);
    }
    files.set(file, content);
    const list = `${sha256("other")}  other.tar.gz\n${sha256(content)}  ${basename(file)}\n`;
    files.set(checksums, member ? list : sha256(content));
  }
  const requests = [];
  const server = createServer(({ url }, response) => {
    requests.push(url);
    if (url.startsWith("/mirror/")) return response.writeHead(302, { location: url.replace("mirror", "cdn") }).end();
    const content = files.get(url.replace("/cdn/", ""));
    response.writeHead(content ? 200 : 404).end(content);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${server.address().port}/mirror`;
  return { files, requests, env: { XDG_CACHE_HOME: scratchDir(), CLUSTERCONTROLLER_DOWNLOAD_MIRROR: url } };
}

function filesIn(dir) {
  return readdirSync(dir, { recursive: true }).filter((path) => statSync(join(dir, path)).isFile());
}

test("KUBEBUILDER_ASSETS comes before PATH, and then nothing is installed", async () => {
  const mirror = await startMirror();
  const [assets, path] = [dirWith("etcd", "kube-apiserver"), dirWith(...NEEDED)];
  expect(await find(NEEDED, { ...mirror.env, KUBEBUILDER_ASSETS: assets, PATH: path })).toEqual({
    etcd: join(assets, "etcd"),
    "kube-apiserver": join(assets, "kube-apiserver"),
    kubectl: join(path, "kubectl"),
  });
  expect(mirror.requests).toEqual([]);
});

test("releases are downloaded once, also by callers that race, and they run", async () => {
  const mirror = await startMirror();
  const [binaries, rival] = await Promise.all([find(PROGRAMS, mirror.env), find(PROGRAMS, mirror.env)]);
  expect(rival).toEqual(binaries);
  for (const program of PROGRAMS) expect(await stdoutOf([binaries[program]])).toBe(`I am ${program}\n`);
  expect(filesIn(mirror.env.XDG_CACHE_HOME)).toHaveLength(PROGRAMS.length);

  mirror.requests.length = 0;
  expect(await find(PROGRAMS, mirror.env)).toEqual(binaries);
  expect(mirror.requests).toEqual([]);
});

const findForDeliveries = (name, env) =>
  findDeliveryProgram(name, { env, platform: "linux", say: () => {}, signal: new AbortController().signal });

test.for(TOOLS)("%s is the machine's own if that is new enough, and is otherwise downloaded once", async (name) => {
  const mirror = await startMirror();
  const env = { ...mirror.env, PATH: scratchDir() };
  const own = join(env.PATH, name);
  writeFileSync(own, "#!/bin/sh\necho v6.0.0\n", { mode: 0o755 });
  expect(await findForDeliveries(name, env)).toBe(own);
  expect([mirror.requests, directoriesToAdd([own], env)]).toEqual([[], []]);

  writeFileSync(own, "#!/bin/sh\necho v3.19.0\n");
  const [path, rival] = await Promise.all([findForDeliveries(name, env), findForDeliveries(name, env)]);
  expect(rival).toBe(path);
  expect(await stdoutOf([path])).toBe(`I am ${name}\n`);
  expect(directoriesToAdd([path], env).map((dir) => readdirSync(dir))).toEqual([[name]]);

  mirror.requests.length = 0;
  expect(await findForDeliveries(name, env)).toBe(path);
  expect(mirror.requests).toEqual([]);
});

test("with no git and no conda client, the error says what to do", async () => {
  const { env } = await startMirror();
  await expect(findForDeliveries("git", env)).rejects.toThrow(/takes micromamba.*Put git 2.32 or later on PATH/s);
});

test("the image has the Helm and the kustomize that the tests run, for both architectures", () => {
  const dockerfile = readFileSync(new URL("../../deploy/Dockerfile", import.meta.url), "utf8");
  expect(dockerfile.match(/[^/]+(?=\.tar\.gz \/\w+\.tar\.gz\n)/g)).toEqual(
    ["amd64", "arm64"].flatMap((arch) => [
      `helm-v${HELM_VERSION}-linux-${arch}`,
      `kustomize_v${KUSTOMIZE_VERSION}_linux_${arch}`,
    ]),
  );
});

test("a version that is asked for wins over the programs on PATH", async () => {
  const mirror = await startMirror("1.30.3");
  const env = { ...mirror.env, PATH: dirWith(...NEEDED), CLUSTERCONTROLLER_KUBERNETES_VERSION: "v1.30.3" };
  expect((await find(NEEDED, env))["kube-apiserver"]).toContain("kubernetes-1.30.3-");
});

test.for([
  [
    "does not match its checksum",
    (files, { file }) => files.set(file, "tampered"),
    /has the SHA-256 \w+, not the published/,
  ],
  ["has no checksum", (files, { checksums }) => files.set(checksums, "<html>"), /has no checksum for kube-apiserver/],
  ["is missing", (files, { file }) => files.delete(file), /GET .*kube-apiserver: 404 Not Found/],
])("a download that %s is refused, and nothing of it is kept", async ([, spoil, message]) => {
  const mirror = await startMirror();
  spoil(mirror.files, releaseOf("kube-apiserver", "1.34.3"));
  await expect(find(["kube-apiserver"], mirror.env)).rejects.toThrow(message);
  expect(filesIn(mirror.env.XDG_CACHE_HOME)).toEqual([]);
});

test("a conda client that fails is quoted, with the way round it", async () => {
  const path = scratchDir();
  writeFileSync(join(path, "mamba"), "#!/bin/sh\necho no space left >&2; exit 1\n", { mode: 0o755 });
  await expect(find(NEEDED, { XDG_CACHE_HOME: scratchDir(), PATH: path })).rejects.toThrow(
    /could not install from conda-forge.*no space left.*KUBEBUILDER_ASSETS/s,
  );
});

test.for([
  ["darwin", {}, /no kube-apiserver for darwin; install micromamba/],
  ["win32", {}, /WSL/],
  ["linux", { CLUSTERCONTROLLER_KUBERNETES_VERSION: "../latest" }, /"..\/latest" is not a full version/],
])("on %s with %j, the error says what to do", async ([platform, env, message]) => {
  const mirror = await startMirror();
  await expect(find(NEEDED, { ...mirror.env, ...env }, platform)).rejects.toThrow(message);
});
