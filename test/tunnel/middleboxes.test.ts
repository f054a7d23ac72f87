import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { type Member, sharedFleet } from "../support/fleet.ts";
import { startConnectProxy, startNginx } from "./middleboxes.ts";

const PASSWORD = "s3cret p@ss/word";

const fleet = sharedFleet({});
let nginx: Awaited<ReturnType<typeof startNginx>>;
let proxy: Awaited<ReturnType<typeof startConnectProxy>>;
let token: string;

beforeAll(async () => {
  proxy = await startConnectProxy("site", PASSWORD);
  nginx = await startNginx(fleet.daemon("root").address ?? "");
  token = await fleet.token(["--uses=20"]);
});
beforeEach(() => {
  proxy.asked.length = 0;
});
afterAll(async () => {
  proxy?.close();
  await nginx?.close();
});

const behindNginx = (path = "/fleet/link") => ({
  parentAddress: `wss://${nginx.address}${path}`,
  flags: [`--parent-ca-file=${nginx.caFile}`],
});

async function start(name: string, member: Member) {
  await fleet.start({ [name]: { token, ...member, wait: false } });
  onTestFinished(() => fleet.daemon(name).close());
  return fleet.daemon(name);
}

/** Joins, and carries a command of many fragments. */
async function expectToLink(name: string, member: Member) {
  const daemon = await start(name, member);
  await expect.poll(() => daemon.logs()).toContain('"msg":"ready"');
  await fleet.untilPhase("Online", name);
  const body = JSON.stringify({ filler: "x".repeat(200_000) });
  const { results } = await fleet.command({ clusterSelector: name, method: "POST", url: "/things", body });
  expect(results).toMatchObject({ [name]: { state: "Succeeded" } });
  return daemon;
}

async function expectToWait(name: string, member: Member, cause: string) {
  const daemon = await start(name, member);
  await expect.poll(() => daemon.logs()).toContain(cause);
  expect(await daemon.stop()).toEqual({ code: 0, signal: null });
  return daemon;
}

describe("nginx", () => {
  test("carries a link under a path, ending the outer TLS", async () => {
    const daemon = await expectToLink("ingress", behindNginx());
    expect(daemon.logs()).not.toContain("lost the link");
  });

  test("is not trusted without --parent-ca-file", async () => {
    await expectToWait("wary", { ...behindNginx(), flags: [] }, "in --parent-ca-file");
  });

  test("is not trusted under a name that its certificate lacks", async () => {
    const parentAddress = behindNginx().parentAddress.replace("127.0.0.1", "localhost");
    const env = { HTTPS_PROXY: proxy.url() };
    await expectToWait("misnamed", { ...behindNginx(), parentAddress, env }, "does not match certificate's altnames");
  });

  test("is named as the cause when the path is wrong, or it drops the upgrade", async () => {
    await expectToWait("lost", behindNginx("/elsewhere"), "HTTP 404");
    await expectToWait("plain", behindNginx("/plain"), "an ingress on the way dropped the WebSocket upgrade");
  });
});

describe("an HTTP proxy", () => {
  function expectNoPassword(logs: string, password: string) {
    for (const form of [password, encodeURIComponent(password), btoa(`site:${password}`)]) {
      expect(logs).not.toContain(form);
    }
  }

  test("carries the join and the link, and its password is never logged", async () => {
    const daemon = await expectToLink("proxied", { env: { HTTP_PROXY: proxy.url() } });
    const { address } = fleet.daemon("root");
    expect(proxy.asked.slice(0, 2)).toEqual([address, address]);
    expectNoPassword(daemon.logs(), PASSWORD);
  });

  test("carries a link to nginx at an IP address", async () => {
    await expectToLink("both", { ...behindNginx(), env: { HTTPS_PROXY: proxy.url() } });
    expect(proxy.asked.slice(0, 2)).toEqual([nginx.address, nginx.address]);
  });

  test("that refuses the password is named, and the password is not", async () => {
    const cause = `valid user and password (HTTP 407) (through the proxy ${proxy.address})`;
    const daemon = await expectToWait("mistyped", { env: { HTTPS_PROXY: proxy.url("wr@ng one") } }, cause);
    expectNoPassword(daemon.logs(), "wr@ng one");
  });

  test("is left out for a parent in NO_PROXY", async () => {
    await expectToLink("direct", { env: { HTTP_PROXY: proxy.url(), NO_PROXY: ".svc, 127.0.0.1" } });
    expect(proxy.asked).toEqual([]);
  });
});
