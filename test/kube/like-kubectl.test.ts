import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import { type AddressInfo, connect, type Server } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import tls from "node:tls";
import { afterEach, describe, expect, inject, onTestFinished, vi } from "vitest";
import { inContext } from "../../src/cli/context.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { inClusterConnection, loadKubeconfig } from "../../src/kube/credentials.ts";
import { run } from "../../src/playground/child.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { startCli } from "../cli/interactive.ts";
import { executable } from "../support/executable.ts";
import { SAVED_AS } from "../support/saved-as.ts";
import { scratchDir } from "../support/scratch.ts";
import { test as base } from "./fixtures.ts";

const GET = { method: "GET", path: "/api/v1/namespaces/default" };
/** Leads to this machine, and is still not exempt from a proxy. */
const NOT_LOOPBACK = "0.0.0.0";

afterEach(() => vi.unstubAllEnvs());

const test = base.extend<{ front: { port: number; directory: string } }>({
  // The API server, behind a certificate from an intermediate CA.
  front: [
    async ({ plane }, use) => {
      const directory = scratchDir("front");
      const issue = (name, flags) => {
        const common = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name}`;
        const words = `${common} -out ${name}.crt -keyout ${name}.key ${flags}`.trim().split(" ");
        execFileSync("openssl", words, { cwd: directory, stdio: "ignore" });
      };
      issue("root", "");
      issue("middle", "-CA root.crt -CAkey root.key");
      issue(
        "leaf",
        `-CA middle.crt -CAkey middle.key -addext subjectAltName=DNS:api.test,IP:127.0.0.1,IP:${NOT_LOOPBACK}`,
      );
      const read = (name) => readFileSync(join(directory, name), "utf8");
      mkdirSync(join(directory, "store"));
      writeFileSync(join(directory, "store", "any-name.pem"), read("root.crt"));
      const api = { host: "127.0.0.1", port: Number(new URL(plane.server).port), ca: readFileSync(plane.caFile) };
      const server = tls.createServer(
        { cert: read("leaf.crt") + read("middle.crt"), key: read("leaf.key") },
        (socket) => pipeline(socket, tls.connect(api), socket, () => {}),
      );
      await use({ port: await listen(server), directory });
      server.close();
    },
    { scope: "file" },
  ],
});

async function listen(server: Server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

async function startProxy(port: number, manner = "works") {
  const asked: unknown[] = [];
  const server = http.createServer().on("connect", (request, socket) => {
    asked.push(request.url);
    socket.on("error", () => {});
    if (manner === "refuses") socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    if (manner !== "works") return;
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(socket, connect(port, "127.0.0.1"), socket, () => {});
  });
  onTestFinished(() => void server.close());
  return { url: `http://127.0.0.1:${await listen(server)}`, asked };
}

const kubeconfig = (server: string, cluster: string, user: string) => `apiVersion: v1
kind: Config
current-context: one
contexts:
- name: one
  context: {cluster: one, user: one}
clusters:
- name: one
  cluster:
    server: ${server}
    ${cluster}
users:
- name: one
  user:
    ${user}
`;

function saved(content: string | Buffer) {
  const path = join(scratchDir("saved"), "file");
  writeFileSync(path, content);
  return path;
}

/** Whether each program was let in. A cluster with no daemon can tell ours only that it has no CRDs. */
async function verdicts(path: string, variables = {}) {
  const env = { HOME: scratchDir("home"), PATH: process.env.PATH, ...variables };
  const [theirs, ours] = await Promise.all([
    run([inject("binaries").kubectl, "--kubeconfig", path, "get", "--raw", GET.path], { env }),
    run([process.execPath, executable(), "tree", "--kubeconfig", path], { env }),
  ]);
  return { kubectl: theirs.code === 0, we: ours.stderr.includes("has no clustercontroller CRDs"), said: ours.stderr };
}
const BOTH = { kubectl: true, we: true, said: expect.any(String) };
const neither = (cause: string) => ({ kubectl: false, we: false, said: expect.stringContaining(cause) });

async function statusBy(connection) {
  const client = new KubeClient(connection);
  onTestFinished(() => client.close());
  return (await client.request(GET)).status;
}

describe("a kubeconfig is read as kubectl reads it", () => {
  test.for(
    Object.entries({
      ...SAVED_AS,
      "a trailing ---": (text) => `${text}---\n`,
      "a second document": (text) => `---\n${text}---\ncurrent-context: other\n`,
      "a repeated key": (text) => `current-context: other\n${text}`,
      "a merge key": (text) => text.replace("{cluster: one,", "{<<: {cluster: one},"),
    }),
  )("%s", async ([, save], { plane }) => {
    const text = kubeconfig(plane.server, "insecure-skip-tls-verify: yes", `token: ${plane.token}`);
    expect(await verdicts(saved(save(text)))).toEqual(BOTH);
  });

  test.for([
    ["off", "certificate"],
    ['"true"', "insecure-skip-tls-verify"],
  ] as const)("insecure-skip-tls-verify: %s skips nothing", async ([value, cause], { plane }) => {
    const text = kubeconfig(plane.server, `insecure-skip-tls-verify: ${value}`, `token: ${plane.token}`);
    expect(await verdicts(saved(text))).toEqual(neither(cause));
  });
});

test.for(Object.entries(SAVED_AS))(
  "a token file, a CA and a plugin's output may be in %s",
  async ([, save], { plane }) => {
    const ca = `certificate-authority: ${saved(save(readFileSync(plane.caFile, "utf8")))}`;
    const output = saved(save(`${JSON.stringify({ status: { token: plane.token } })}\n`));
    for (const user of [`tokenFile: ${saved(save(`${plane.token}\n`))}`, `exec: {command: cat, args: [${output}]}`]) {
      expect(await statusBy(loadKubeconfig({ path: saved(kubeconfig(plane.server, ca, user)) }))).toBe(200);
    }
  },
);

test("a token file that is empty, or in UTF-16 with no mark, is refused with the cause", async ({ plane }) => {
  const config = (token) =>
    saved(kubeconfig(plane.server, `certificate-authority: ${plane.caFile}`, `tokenFile: ${saved(token)}`));
  expect(await verdicts(config("\n"))).toEqual(neither("is empty"));
  expect(await verdicts(config(Buffer.from(plane.token, "utf16le")))).toEqual(neither("no byte order mark"));
});

test("trust is kubectl's: an intermediate CA alone, or else the system's store", async ({ plane, front }) => {
  const config = (cluster) => saved(kubeconfig(`https://127.0.0.1:${front.port}`, cluster, `token: ${plane.token}`));
  const SSL_CERT_FILE = join(front.directory, "root.crt");
  expect(await verdicts(config(`certificate-authority: ${front.directory}/middle.crt`))).toEqual(BOTH);
  expect(await verdicts(config(""), { SSL_CERT_FILE })).toEqual(BOTH);
  expect(await verdicts(config(""), { SSL_CERT_DIR: `${front.directory}/missing:${front.directory}/store` })).toEqual(
    BOTH,
  );
  expect(await verdicts(config(""))).toEqual(neither("certificate"));
  expect(await verdicts(config(`certificate-authority: ${plane.caFile}`), { SSL_CERT_FILE })).toEqual(
    neither("certificate"),
  );
});

describe("HTTPS_PROXY", () => {
  const config = ({ plane, front }, host, more = "") => {
    const cluster = `certificate-authority: ${front.directory}/root.crt\n    ${more}`;
    return saved(kubeconfig(`https://${host}:${front.port}`, cluster, `token: ${plane.token}`));
  };

  test("leads to a name that only the proxy knows, unless proxy-url names another", async ({ plane, front }) => {
    const [proxy, other] = [await startProxy(front.port), await startProxy(front.port, "refuses")];
    expect(await verdicts(config({ plane, front }, "api.test"), { HTTPS_PROXY: proxy.url })).toEqual(BOTH);
    const named = config({ plane, front }, "api.test", `proxy-url: ${proxy.url}`);
    expect(await verdicts(named, { HTTPS_PROXY: other.url, NO_PROXY: "*" })).toEqual(BOTH);
    expect(other.asked).toEqual([]);
  });

  test("binds a command, but for loopback and NO_PROXY", async ({ plane, front }) => {
    const { url: HTTPS_PROXY } = await startProxy(front.port, "refuses");
    const path = config({ plane, front }, NOT_LOOPBACK);
    expect(await verdicts(path, { HTTPS_PROXY })).toEqual(neither("it answered 403"));
    expect(await verdicts(path, { HTTPS_PROXY, NO_PROXY: `${NOT_LOOPBACK}/8` })).toEqual(BOTH);
    expect(await verdicts(config({ plane, front }, "127.0.0.1"), { HTTPS_PROXY })).toEqual(BOTH);
  });

  test.for(["works", "refuses", "is silent"])(
    "is tried by a pod's daemon, which reaches its API if the proxy %s",
    async (manner, { plane, front }) => {
      const proxy = await startProxy(front.port, manner);
      vi.stubEnv("HTTPS_PROXY", proxy.url);
      vi.stubEnv("NO_PROXY", "none.test");
      const directory = scratchDir("pod");
      writeFileSync(join(directory, "token"), plane.token);
      writeFileSync(join(directory, "ca.crt"), readFileSync(join(front.directory, "root.crt")));
      const env = { KUBERNETES_SERVICE_HOST: NOT_LOOPBACK, KUBERNETES_SERVICE_PORT: String(front.port) };
      expect(await statusBy(inClusterConnection(env, directory))).toBe(200);
      expect(proxy.asked).toEqual([`${NOT_LOOPBACK}:${front.port}`]);
    },
  );
});

describe("a login plugin", () => {
  const apiVersion = "client.authentication.k8s.io/v1";
  const config = (plane, script, interactiveMode = "IfAvailable") => {
    const credential = JSON.stringify({ apiVersion, kind: "ExecCredential", status: { token: "%s" } });
    const args = ["-c", `token=${plane.token}; ${script}; printf '${credential}' "$token"`];
    const exec = JSON.stringify({ apiVersion, command: "sh", args, interactiveMode });
    return saved(kubeconfig(plane.server, `certificate-authority: ${plane.caFile}`, `exec: ${exec}`));
  };

  test("shows its device code, and is refused if it needs a terminal that is not there", async ({ plane }) => {
    const shown = await verdicts(config(plane, "echo enter WDJB-MJHT >&2"));
    expect(shown).toEqual({ ...BOTH, said: expect.stringMatching(/^enter WDJB-MJHT\n/) });
    expect(await verdicts(config(plane, "true", "Always"))).toEqual(neither("stdin is not a terminal"));
  });

  test("reads the terminal", async ({ plane }) => {
    const path = config(plane, 'echo "$KUBERNETES_EXEC_INFO" >&2; read token', "Always");
    const cli = startCli(["tree"], { kubeconfig: path, terminal: true });
    await cli.shows('"interactive":true');
    cli.type(`${plane.token}\n`);
    expect((await cli.ended).output).toContain("has no clustercontroller CRDs");
  });

  test.for([
    ["command", 15],
    ["daemon", 2],
  ] as const)("of a %s has %i minutes", async ([caller, minutes], { plane }) => {
    const delaysMs: number[] = [];
    const after = (delayMs, callback) => {
      delaysMs.push(delayMs);
      return systemClock.after(0, callback);
    };
    const connection = loadKubeconfig({ path: config(plane, "exec sleep 600") }, { ...systemClock, after }, caller);
    await expect(connection.requestOptions()).rejects.toThrow(`no answer within ${minutes} minutes`);
    expect(delaysMs).toEqual([minutes * 60_000]);
  });

  test("has ended before a command's first request begins to count its time", async ({ plane }) => {
    const done = join(scratchDir("login"), "done");
    const kubeConfig = config(plane, `touch ${done}`);
    expect(await inContext({ kubeConfig }, async () => existsSync(done))).toBe(true);
  });
});
