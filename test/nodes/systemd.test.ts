import {
  chmodSync,
  copyFileSync,
  linkSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test, vi } from "vitest";
import { DEFAULT_NAMESPACE } from "../../src/api/core.ts";
import { run, stdoutOf } from "../../src/playground/child.ts";
import { reservePort } from "../../src/playground/ports.ts";
import { type HttpsGitServer, startHttpsGitServer } from "../delivery/source/https-server.ts";
import { binaries } from "../support/binaries.ts";
import { startControlPlane } from "../support/control-planes.ts";
import { CHECKOUT, executable } from "../support/executable.ts";
import { startShim } from "../support/shim.ts";
import { bootMachine, type Machine, UNIT } from "./systemd-machine.ts";

const ENVIRONMENT = "clustercontroller.env";
const EXAMPLE = readFileSync(join(CHECKOUT, "deploy/systemd", ENVIRONMENT), "utf8");
const TOOLS = ["helm", "kustomize"];
const SIGN_CHART = join(CHECKOUT, "test/nodes/sign-chart");

// The tests follow two machines through their life, in order. Both run the shipped unit, with no drop-in.
let hub: Machine;
let kiosk: Machine;
let git: HttpsGitServer;
let plane;
let shim;
let port;

beforeAll(async () => {
  [plane, shim, port] = await Promise.all([startControlPlane("root"), startShim(), reservePort()]);
  git = await startHttpsGitServer();
  hub = await bootMachine("hub");
  kiosk = await bootMachine("kiosk");
  chmodSync(shim.socket, 0o666);
  linkSync(shim.socket, join(kiosk.shared, "shim.sock"));
});
beforeEach(({ onTestFailed }) => onTestFailed(async () => console.error(await hub.journal(), await kiosk.journal())));
afterAll(async () => {
  await Promise.all([hub?.close(), kiosk?.close(), shim?.stop(), git?.close(), plane?.close()]);
  port?.release();
});

function configure(machine: Machine, settings: Record<string, string>) {
  const lines = Object.entries(settings).map(([name, value]) => `CLUSTERCONTROLLER_${name}=${value}\n`);
  machine.configure(ENVIRONMENT, EXAMPLE + lines.join(""));
}

function configureKiosk(name = "kiosk") {
  configure(kiosk, {
    CLUSTER_NAME: name,
    PARENT_CLUSTER: `localhost:${port.number}`,
    REMOTE_SHIM_ENDPOINT: "/run/shared/shim.sock",
  });
}

const cli = (...args: string[]) => stdoutOf([executable(), ...args, `--kube-config=${plane.kubeconfig}`]);
const kioskIdentity = () => readFileSync(kiosk.path("/var/lib/private/clustercontroller/identity.json"), "utf8");

const textOf = (name: string) =>
  plane.kubectl(["get", "configmap", name, "--ignore-not-found", "--output=jsonpath={.data.text}"]);

async function deliver(name: string, ...flags: string[]): Promise<string> {
  const args = ["deliver", name, "root", "--wait-timeout=60s", `--kube-config=${plane.kubeconfig}`, ...flags];
  const { code, stdout, stderr } = await run([executable(), ...args]);
  return `exit ${code}: ${stdout}${stderr}`;
}

/** What doctor finds amiss with them as the unit's user, on its PATH and under its hardening. */
async function troublesWithPrograms(): Promise<string[]> {
  const doctor = `[Service]
    Type=oneshot
    Restart=no
    WatchdogSec=0
    StateDirectory=
    Environment=CLUSTERCONTROLLER_STATE_DIR=
    StandardOutput=truncate:/run/doctor.json
    ExecStart=
    ExecStart=-clustercontroller doctor --kube-config=%d/kubeconfig --output=json`;
  const unit = readFileSync(join(CHECKOUT, "deploy/systemd", UNIT), "utf8");
  writeFileSync(hub.path("/etc/systemd/system/doctor.service"), unit + doctor);
  await hub.exec("systemctl", "start", "doctor");
  const { checks } = JSON.parse(readFileSync(hub.path("/run/doctor.json"), "utf8"));
  const found = checks.filter(({ subject }) => subject === "programs");
  expect(found.map(({ check }) => check)).toEqual(["tmp", "helm", "git", "ssh", "kustomize", "limits"]);
  return found.filter(({ status }) => status !== "ok").map(({ status, message }) => `${status}: ${message}`);
}

async function expectKioskToObey() {
  shim.reset();
  expect(await cli("run", "kiosk", "GET", "/till")).toContain("kiosk: Succeeded");
  expect(shim.requests).toMatchObject([{ url: "/till" }]);
}

test("systemd knows every line of the unit, and rates its exposure at 3.0 or better", async () => {
  const verified = await hub.tryExec("systemd-analyze", "verify", "--recursive-errors=no", UNIT);
  expect(verified).toMatchObject({ code: 0, stdout: "", stderr: "" });
  const unit = join(CHECKOUT, "deploy/systemd", UNIT);
  const rated = await run(["systemd-analyze", "security", "--offline=true", "--threshold=30", unit]);
  expect(rated.code, rated.stdout).toBe(0);
});

test("a root with no token, and a kubeconfig that only root can read, is listening once it is ready", async () => {
  hub.configure("kubeconfig", await plane.kubectl(["config", "view", "--flatten", "--minify"]));
  configure(hub, { TUNNEL_LISTEN: port.address });
  await hub.exec("systemctl", "start", UNIT);
  await expect(fetch(`http://${port.address}`)).resolves.toBeInstanceOf(Response);
  expect(await hub.show()).toMatchObject({ ActiveState: "active", StatusText: "Active" });
});

test("the daemon runs with no privileges, behind a system call filter, on a read-only file system", async () => {
  const proc = hub.path(`/proc/${(await hub.show()).MainPID}`);
  const status = readFileSync(join(proc, "status"), "utf8");
  for (const line of [/^Uid:\t6\d{4}\t/m, /^CapBnd:\t0+$/m, /^NoNewPrivs:\t1$/m, /^Seccomp:\t2$/m]) {
    expect(status).toMatch(line);
  }
  expect(readlinkSync(join(proc, "ns/uts"))).not.toBe(readlinkSync(hub.path("/proc/1/ns/uts")));
  const mounts = readFileSync(join(proc, "mountinfo"), "utf8");
  for (const line of [/ \/ ro,/, /inaccessible\S* \/home /, /systemd-private\S* \/tmp /, /hidepid=invisible/]) {
    expect(mounts).toMatch(line);
  }
  // systemd goes on without a protection that it cannot set up, and only says so.
  expect(await hub.journal()).not.toMatch(/ignoring|proceeding without|not supported/i);
});

test("without Helm and kustomize, doctor names them, and only the deliveries that need one fail", async () => {
  for (const name of TOOLS) {
    for (const folder of ["/usr/local/bin", "/usr/bin"]) rmSync(hub.path(`${folder}/${name}`), { force: true });
  }
  expect(await troublesWithPrograms()).toEqual([
    expect.stringMatching(/^warn: helm is not installed.*Only deliveries of a chart need it/),
    expect.stringMatching(/^warn: kustomize is not installed.*Only deliveries of a kustomization/),
  ]);
  expect(await deliver("sign", `--chart=${SIGN_CHART}`)).toMatch(/^exit 1:.*helm\s+is\s+not\s+installed/s);

  const repository = await git.create("signs");
  await repository.push({
    "plain/sign.json": { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "plain" }, data: { text: "plain" } },
    "built/kustomization.yaml": {
      configMapGenerator: [{ name: "built", literals: ["text=built"], options: { disableNameSuffixHash: true } }],
    },
  });
  const keys = Object.entries(git.credentials).map(([key, value]) => `--from-literal=${key}=${value}`);
  await plane.kubectl(["create", "secret", "generic", "login", `--namespace=${DEFAULT_NAMESPACE}`, ...keys]);
  const fromGit = (path: string) => deliver(path, `--git=${repository.url}`, `--path=${path}`, "--git-secret=login");
  expect(await fromGit("built")).toMatch(/^exit [12]:.*kustomize\s+is\s+not\s+installed/s);
  expect(await fromGit("plain")).toMatch(/^exit 0:/);
  expect(await textOf("plain")).toBe("plain");
});

test("once they are installed, those deliveries succeed under the unit's hardening, with no restart", async () => {
  for (const name of TOOLS) copyFileSync(binaries()[name], hub.path(`/usr/local/bin/${name}`));
  expect(await troublesWithPrograms()).toEqual([]);
  for (const name of ["sign", "built"]) await cli("delivery", "retry", name, "--no-wait");
  await expect.poll(() => Promise.all(["sign", "built"].map(textOf)), { timeout: 60_000 }).toEqual(["Helm", "built"]);

  const { MainPID, NRestarts } = await hub.show();
  expect(NRestarts).toBe("0");
  expect(readFileSync(hub.path(`/proc/${MainPID}/mountinfo`), "utf8")).toMatch(
    / \/tmp\/work rw,.* tmpfs .*size=1048576k/,
  );
});

test("a wrong setting fails the unit, which is not started again", async () => {
  configureKiosk("Kiosk_1");
  expect((await kiosk.tryExec("systemctl", "start", UNIT)).code).toBe(1);
  expect(await kiosk.show()).toMatchObject({ ActiveState: "failed", ExecMainStatus: "2", NRestarts: "0" });
  await expect.poll(kiosk.journal).toContain('try "kiosk-1"');
});

test("a member joins with the token as a credential, and keeps its state private", async () => {
  configureKiosk();
  kiosk.configure("join-token", await cli("token", "create"));
  await kiosk.exec("systemctl", "start", UNIT);
  await expectKioskToObey();
  expect(statSync(kiosk.path("/var/lib/private/clustercontroller")).mode & 0o777).toBe(0o700);
});

test("it stops cleanly, and starts again as itself once the token is deleted", async () => {
  const identity = kioskIdentity();
  await kiosk.exec("systemctl", "stop", UNIT);
  await expect.poll(kiosk.journal).toMatch(/shutting down.*Deactivated successfully/s);

  rmSync(kiosk.path("/etc/clustercontroller/join-token"));
  await kiosk.exec("systemctl", "start", UNIT);
  await expectKioskToObey();
  expect(kioskIdentity()).toBe(identity);
});

test("the watchdog restarts a frozen daemon as itself, and leaves a healthy one alone", async () => {
  const identity = kioskIdentity();
  await kiosk.exec("systemctl", "kill", "--signal=SIGSTOP", UNIT);
  const restarted = async () => expect(await kiosk.show()).toMatchObject({ ActiveState: "active", NRestarts: "1" });
  await vi.waitFor(restarted, { timeout: 90_000, interval: 500 });
  expect(await kiosk.journal()).toContain("Watchdog timeout");
  await expectKioskToObey();
  expect(kioskIdentity()).toBe(identity);
  // It has by now run for longer than the watchdog waits.
  expect(await hub.show()).toMatchObject({ ActiveState: "active", NRestarts: "0" });
});

test("a member becomes ready while its parent is down", async () => {
  await hub.exec("systemctl", "stop", UNIT);
  await kiosk.exec("systemctl", "restart", UNIT);
  expect(await kiosk.show()).toMatchObject({ ActiveState: "active" });
  await hub.exec("systemctl", "start", UNIT);
  await expectKioskToObey();
});

test("a revoked member stays down, and its status says how to join again", async () => {
  await cli("revoke", "kiosk", "--yes");
  await expect.poll(kiosk.show).toMatchObject({
    ActiveState: "failed",
    ExecMainStatus: "78",
    StatusText: expect.stringContaining("token create --replace kiosk"),
  });

  kiosk.configure("join-token", await cli("token", "create", "--replace", "kiosk"));
  await kiosk.exec("systemctl", "start", UNIT);
  await expectKioskToObey();
});

test("a replica that stands by is ready", async () => {
  for (const machine of [hub, kiosk]) {
    machine.configure("kubeconfig", await plane.kubectl(["config", "view", "--flatten", "--minify"]));
    rmSync(machine.path("/etc/clustercontroller/join-token"), { force: true });
    configure(machine, { TUNNEL_LISTEN: port.address, LEADER_ELECTION: "true", STATE_DIR: "" });
    await machine.exec("systemctl", "restart", UNIT);
  }
  expect(await kiosk.show()).toMatchObject({ ActiveState: "active", StatusText: "Standing by for the leader" });
});
