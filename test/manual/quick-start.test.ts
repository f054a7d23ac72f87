import { readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { Child, stdoutOf } from "../../src/playground/child.ts";
import { reservePort } from "../../src/playground/ports.ts";
import { startControlPlane } from "../support/control-planes.ts";
import { PROGRAM_ENV } from "../support/environment.ts";
import { eventually } from "../support/eventually.ts";
import { CHECKOUT, executable } from "../support/executable.ts";
import { scratchDir } from "../support/scratch.ts";
import { simulateWorkloads } from "../support/workloads.ts";
import { readmeLines } from "./markdown.ts";

const EXAMPLES = readdirSync(join(CHECKOUT, "examples"), { recursive: true })
  .map((file) => join(CHECKOUT, "examples", file))
  // Folders in delivery/ hold sources with placeholders, which test/long/delivery-page.test.ts delivers.
  .filter((path) => statSync(path).isFile() && !/\/examples\/delivery\/[^/]+\//.test(path));

const objectsIn = (path) => parseAllDocuments(readFileSync(path, "utf8")).map((document) => document.toJS());

const daemons = [];
/** What each of the README's other commands printed. */
const printed = new Map();
let root;
let paris;
let ports = [];
let workloads = [];

// Follows the README, line by line. eu keeps its state in the root's API server, which saves starting a third.
beforeAll(async () => {
  root = await startControlPlane("root");
  paris = await startControlPlane("paris", { etcd: root.etcd });
  workloads = [root, paris].map(simulateWorkloads);
  ports = [await reservePort(), await reservePort()];
  const [rootAddress, euAddress] = ports.map(({ address }) => address);

  const dir = scratchDir("quick-start");
  const links = {
    clustercontroller: executable(),
    kubectl: inject("binaries").kubectl,
    examples: join(CHECKOUT, "examples"),
    "root.kubeconfig": root.kubeconfig,
    "eu.kubeconfig": root.kubeconfig,
    "paris.kubeconfig": paris.kubeconfig,
  };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(dir, name));
  const { NODE_OPTIONS, SSL_CERT_FILE } = PROGRAM_ENV;
  const env = { NODE_OPTIONS, SSL_CERT_FILE, HOME: dir, PATH: `${dir}:${dirname(process.execPath)}` };
  const settings = {
    root: { CLUSTERCONTROLLER_TUNNEL_LISTEN: rootAddress },
    eu: { CLUSTERCONTROLLER_NAMESPACE: "eu", CLUSTERCONTROLLER_MODULES: "none" },
  };

  // test/long/package.test.ts runs what `npm pack` makes.
  for (const line of readmeLines("A real fleet").filter((line) => !line.startsWith("npm pack "))) {
    const local = line.replace("root.example.com:8287", rootAddress).replace(/(eu\.example\.com)?:8287/, euAddress);
    expect(local).toMatch(/^(clustercontroller|kubectl) /);
    expect(local.replaceAll("127.0.0.1:", "")).not.toMatch(/:\d|\.com/);
    const command = ["/bin/sh", "-c", `cd && exec ${local}`];
    if (!line.startsWith("clustercontroller -")) {
      printed.set(line.split(" ")[1], await stdoutOf(command, { env }));
      continue;
    }
    const name = line.match(/ -n (\S+)/)?.[1] ?? "root";
    const logFile = join(dir, `${name}.log`);
    const daemon = new Child(name, command, { logFile, env: { ...env, ...settings[name] } });
    daemons.push(daemon);
    await daemon.until(() => readFileSync(logFile, "utf8").includes('"msg":"ready"'), new AbortController().signal);
    await eventually(async () => expect(await root.kubectl(["get", "ccl", name])).toContain("Online"));
  }
});

afterAll(async () => {
  await Promise.all(daemons.map((daemon) => daemon.stop("SIGKILL")));
  await Promise.all(workloads.map((stop) => stop()));
  for (const port of ports) port.release();
  await paris?.close();
  await root?.close();
});

test("the README's real fleet forms a chain of three, and its command runs in paris alone", async () => {
  expect(printed.get("tree")).toMatch(/^root +Online.*\n└── eu +Online.*\n +└── paris +Online/m);
  expect(printed.get("results")).toContain("paris: Succeeded (201");
  expect(await paris.kubectl(["get", "configmap", "hello", "-o", "jsonpath={.data.text}"])).toBe("bonjour");
  expect(await root.kubectl(["get", "configmap", "hello", "--ignore-not-found"])).toBe("");
});

test("the README's delivery gives each member its own values", async () => {
  const replicas = ["get", "deployment", "till", "--namespace=till", "--output=jsonpath={.spec.replicas}"];
  expect(await paris.kubectl(replicas)).toBe("4");
  expect(await root.kubectl(replicas)).toBe("1");
});

// A dry run, because files that are meant for different clusters share names. Other tests run their scenarios.
test("an API server accepts every file in examples/, with strict validation", async () => {
  const objects = EXAMPLES.flatMap(objectsIn);
  const namespaces = new Set(objects.flatMap(({ metadata }) => metadata.namespace ?? []));
  // A pod needs its service account, and there is no controller manager here to make it.
  const items = [...namespaces].flatMap((namespace) => [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } },
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default", namespace } },
  ]);
  const input = JSON.stringify({ apiVersion: "v1", kind: "List", items });
  await root.kubectl(["apply", "--server-side", "--filename=-"], { input });

  const files = EXAMPLES.map((path) => `--filename=${path}`);
  const applied = await root.kubectl(["apply", "--dry-run=server", "--validate=strict", "--output=name", ...files]);
  expect(applied.match(/(?<=\/).+/g)).toEqual(objects.map(({ metadata }) => metadata.name));
});

test("every command in examples/ succeeds in that fleet", async () => {
  const commands = EXAMPLES.filter((path) => objectsIn(path).some(({ kind }) => kind === "ClusterController"));
  const files = commands.map((path) => `--filename=${path}`);
  await root.kubectl(["label", "ccl", "paris", "tier=edge"]);
  // paris mirrors its Cluster from the root's daemon, so by then that one has seen the label.
  await eventually(async () => expect(await paris.kubectl(["get", "ccl", "--selector=tier=edge"])).toContain("paris"));
  await root.kubectl(["apply", ...files]);
  await root.kubectl(["wait", "--for=condition=Complete", "--timeout=60s", "ccs", "--all"]);
  const { items } = JSON.parse(await root.kubectl(["get", "ccs", "--output=json"]));
  expect(items).toHaveLength(commands.length);
  expect(items.filter(({ status }) => status.phase !== "Succeeded")).toEqual([]);
  expect(await paris.kubectl(["get", "deployment", "web", "--namespace=web", "--output=name"])).toContain("web");
});
