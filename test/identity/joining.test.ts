import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { formatToken, parseToken } from "../../src/identity/token.ts";
import { eventually } from "../support/eventually.ts";
import { type Fleet, type Member, sharedFleet, test } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";
import { ECDSA, RSA, selfSigned } from "./openssl.ts";

const NAMESPACE = "--namespace=clustercontroller-system";
const CLEAN = { code: 0, signal: null };

const fleet = sharedFleet({ eu: { listen: true } });

/** Waits for a daemon to give up, and gives its exit code and last line. */
async function ending(daemon) {
  const { code } = await eventually(() => daemon.exit ?? expect.fail(`${daemon.name} is still running`));
  return `${code} ${daemon.records().at(-1).msg}`;
}

async function refusal(name: string, member: Member) {
  await fleet.start({ [name]: { ...member, wait: false } });
  const ended = await ending(fleet.daemon(name));
  expect(await fleet.cluster(name)).toBeUndefined();
  return ended;
}

async function expectToObey(of: Fleet, name: string) {
  const { results } = await of.command({ clusterSelector: name, url: "/version" });
  expect(results).toMatchObject({ [name]: { state: "Succeeded" } });
}

describe("a join is refused", () => {
  test("without a token", async () => {
    expect(await refusal("bare", { token: null })).toMatch(/^2 error: .*no join token; set --join-token/);
  });

  test("with a token that is cut short, unknown or has the wrong secret, and none of that spends it", async () => {
    const token = await fleet.token();
    const altered = (change) => formatToken({ ...parseToken(token), ...change });
    expect(await refusal("cut", { token: token.slice(0, -1) })).toMatch(/^2 error: the join token is malformed/);
    expect(await refusal("unknown", { token: altered({ id: "0".repeat(12) }) })).toMatch(/^1 .*0{12} is unknown/);
    expect(await refusal("wrong", { token: altered({ secret: "0".repeat(32) }) })).toMatch(/^1 .*does not match/);

    await fleet.start({ right: { token } });
    for (const name of ["cut", "unknown", "right", "root"]) {
      expect(fleet.daemon(name).logs()).not.toContain(parseToken(token).secret);
    }
    await fleet.daemon("right").stop();
  });

  test("with a spent token, also through a relay", async () => {
    const token = await fleet.token();
    await fleet.start({ first: { token } });
    await fleet.daemon("first").stop();
    expect(await refusal("second", { token, parent: "eu" })).toMatch(/^1 .*is spent.*token create/);
  });

  test("with an expired token", async () => {
    const { stdout } = await fleet.cli(["token", "create", "--ttl=1s", "-o", "json"]);
    const { token, expiresAt } = JSON.parse(stdout);
    await expect.poll(() => Date.now()).toBeGreaterThan(Date.parse(expiresAt));
    expect(await refusal("late", { token })).toContain(`expired at ${expiresAt}`);
  });

  test("under a name in use, whose holder is left alone", async () => {
    expect(await refusal("twin", { clusterName: "eu" })).toMatch(/^1 .*the name eu is in use.*--replace eu/);
    expect((await fleet.cluster("eu"))?.status?.phase).toBe("Online");
    await expectToObey(fleet, "eu");
  });

  test("under a name outside the token's --cluster, and the same box then joins under one inside", async () => {
    const box = { token: await fleet.token(["--cluster=store-*"]), stateDir: scratchDir("state") };
    expect(await refusal("depot-1", box)).toMatch(/^1 .*only for names that match "store-\*".*depot-1/);
    await fleet.start({ "store-1": box });
    await fleet.daemon("store-1").stop();
  });

  test("in the root's own namespace, so the root still starts afterwards", async () => {
    const ended = await refusal("lodger", { kubeconfig: fleet.controlPlane().kubeconfig });
    expect(ended).toMatch(/^2 .*holds the state of a root.*--kube-config/);
    await fleet.daemon("root").restart();
    await expectToObey(fleet, "eu");
  });
});

describe("a cluster that joins", () => {
  test("through a relay has that relay as its home, and the relay never logs the secret", async () => {
    const token = await fleet.token();
    await fleet.start({ paris: { parent: "eu", token } });
    expect(await fleet.cluster("paris")).toMatchObject({ spec: { parent: "eu" }, status: { path: "root/eu/paris" } });
    await expectToObey(fleet, "paris");
    expect(fleet.daemon("eu").logs()).not.toContain(parseToken(token).secret);
    await fleet.daemon("paris").stop();
  });

  test("takes its home and labels from the token, whichever daemon it dialled", async () => {
    await fleet.start({ lyon: { token: await fleet.token(["--parent=eu", "--label=tier=edge,zone=b"]) } });
    await expect
      .poll(() => fleet.cluster("lyon"))
      .toMatchObject({
        metadata: { labels: { tier: "edge", zone: "b" } },
        spec: { parent: "eu" },
        status: { parent: "eu", path: "root/eu/lyon" },
      });
    await fleet.daemon("lyon").stop();
  });

  test.for([
    ["directory", "oslo", () => ({})],
    [
      "namespace",
      "bergen",
      () => ({ kubeconfig: fleet.controlPlane().kubeconfig, flags: ["--namespace=bergen", "--modules=none"] }),
    ],
  ] as const)("needs no token again, and its %s serves no other name", async ([, name, member]) => {
    await fleet.start({ [name]: member() });
    const daemon = fleet.daemon(name);
    const { flags } = daemon;
    expect(await daemon.stop()).toEqual(CLEAN);
    await fleet.untilPhase("Offline", name);
    daemon.env = { ...daemon.env, CLUSTERCONTROLLER_JOIN_TOKEN: undefined };

    daemon.flags = [...flags, "--cluster-name=other"];
    daemon.spawn();
    expect(await ending(daemon)).toMatch(new RegExp(`^2 .*holds the state of cluster ${name}, not of other`));

    // In the root's own namespace it would stop sooner, as a second root.
    const asRoot = [`--kube-config=${fleet.controlPlane().kubeconfig}`, "--tunnel-listen=127.0.0.1:0"];
    daemon.flags = [
      "--namespace=other",
      ...flags.filter((flag) => !/^--(cluster-name|parent-cluster)=/.test(flag)),
      ...asRoot,
    ];
    daemon.spawn();
    expect(await ending(daemon)).toMatch(new RegExp(`^2 .*holds the state of cluster ${name}, not of a root`));

    daemon.flags = [...flags, `--join-token-file=${join(scratchDir(), "gone")}`];
    await daemon.start();
    await expectToObey(fleet, name);
    await daemon.stop();
  });
});

test("another fleet's token is refused, and its certificate at both ends", async ({ otherFleet }) => {
  await otherFleet.start({ stray: {} });
  const token = await otherFleet.token();
  expect(await refusal("foreign", { token })).toMatch(/^1 .*another fleet's CA than the join token/);

  const stray = otherFleet.daemon("stray");
  expect(await otherFleet.daemon("root").stop()).toEqual(CLEAN);
  stray.flags.push(`--parent-cluster=${fleet.daemon("root").address}`);
  await stray.stop();
  stray.spawn();
  const cause = "is not of this fleet: the certificate was issued by another fleet's CA";
  await expect.poll(() => stray.logs()).toContain(`the parent ${cause}`);
  await expect.poll(() => fleet.daemon("root").logs()).toContain(`the child ${cause}`);
  expect(await fleet.cluster("stray")).toBeUndefined();
});

describe("the fleet's CA", () => {
  test("is never made again where Cluster objects exist, and restoring it brings the fleet back", async () => {
    const root = fleet.daemon("root");
    const secret = ["secret", "clustercontroller-ca", NAMESPACE];
    const backup = JSON.parse(await fleet.kubectl(["get", ...secret, "-o", "json"]));
    expect(await root.stop()).toEqual(CLEAN);
    await fleet.kubectl(["delete", ...secret]);

    root.spawn();
    expect(await ending(root)).toMatch(/^1 .*has Cluster objects but no Secret.*restore the Secret/);
    expect(await fleet.kubectl(["get", ...secret, "--ignore-not-found"])).toBe("");

    backup.metadata.resourceVersion = undefined;
    await fleet.kubectl(["create", "-f", "-"], { input: JSON.stringify(backup) });
    await root.start();
    await expectToObey(fleet, "eu");
  });

  /** Starts a root before the Secret that --ca-secret names is there, and then creates that. */
  async function startWithCa(own: Fleet, { certificate, key }) {
    await own.start({ root: { flags: ["--ca-secret=company-ca"], wait: false } });
    await expect.poll(() => own.daemon("root").logs()).toMatch(/company-ca, which does not exist/);
    await own.kubectl(["create", "secret", "tls", "company-ca", NAMESPACE, `--cert=${certificate}`, `--key=${key}`]);
  }

  test.for([
    ["ECDSA", ECDSA],
    ["RSA", RSA],
  ] as const)("may be an %s one that openssl made", async ([, keyFlags], { otherFleet }) => {
    const files = await selfSigned(keyFlags, "keyUsage=critical,keyCertSign");
    await startWithCa(otherFleet, files);
    await otherFleet.daemon("root").ready();
    const stateDir = scratchDir("state");
    await otherFleet.start({ leaf: { stateDir } });
    await expectToObey(otherFleet, "leaf");

    const ca = new X509Certificate(readFileSync(files.certificate));
    const stored = JSON.parse(readFileSync(join(stateDir, "identity.json"), "utf8")).data;
    const issued = new X509Certificate(Buffer.from(stored.certificate, "base64"));
    expect([issued.checkIssued(ca), issued.verify(ca.publicKey)]).toEqual([true, true]);
    expect(await otherFleet.kubectl(["get", "secrets", NAMESPACE, "-o", "name"])).not.toContain("clustercontroller-ca");
  });

  test("must be a CA", async ({ otherFleet }) => {
    await startWithCa(otherFleet, await selfSigned(ECDSA, "basicConstraints=critical,CA:FALSE"));
    expect(await ending(otherFleet.daemon("root"))).toMatch(/^1 .*company-ca does not hold a usable CA.*not a CA's/);
  });
});
