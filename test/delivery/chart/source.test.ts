import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { readLocalChart } from "../../../src/cli/delivery/local-chart.ts";
import { dockerLoginFor } from "../../../src/delivery/chart/docker-config.ts";
import { chartGoalFor } from "../../../src/delivery/chart/goal.ts";
import { remoteOf, resolveAnySource } from "../../../src/delivery/source/remote.ts";
import { digestOf } from "../../../src/runtime/digest.ts";
import { scratchDir } from "../../support/scratch.ts";
import { among, secretWith } from "../revision/sources.ts";
import { BASIC, CA, CA_FILE, LOGIN, redirectTo, shopArchive, startRegistry, startWebServer } from "./repositories.ts";

const { signal } = new AbortController();
const SECRETS = [
  secretWith("login", { ...LOGIN, "ca.crt": CA }),
  secretWith("wrong", { ...LOGIN, password: "guess", "ca.crt": CA }),
  secretWith("only-ca", { "ca.crt": CA }),
  secretWith("no-ca", LOGIN),
  secretWith("half", { username: "robot" }),
  secretWith("values", {
    "values.yaml": "greeting: secret",
    other: "greeting: other",
    bad: "a: hunter2\n b: [hunter2",
  }),
];
const access = { secrets: among(...SECRETS), signal };

function deliveryOf(repository: string, { secret = "login", ...chart }: Record<string, string> = {}, spec = {}) {
  const source = { chart: { repository, name: "shop", secretRef: { name: secret }, ...chart } };
  return { metadata: { name: "shop" }, spec: { source, ...spec } };
}
const resolve = (...what: Parameters<typeof deliveryOf>) => resolveAnySource(deliveryOf(...what), access);
const versionOf = async (...what: Parameters<typeof deliveryOf>) =>
  (await resolve(...what)).revision.chart.editions[0].version;
const faultOf = (resolving: Promise<unknown>) =>
  resolving.then(
    () => "it was fetched",
    ({ reason, message }) => `${reason}: ${message}`,
  );

async function webServer(options = {}, ...versions: string[]) {
  const server = await startWebServer(options);
  onTestFinished(() => server.close());
  for (const version of versions) server.publish(version, await shopArchive(version));
  return server;
}

const VERSIONS = ["1.2.0", "1.10.0", "1.11.0-rc.1", "2.0.0+build.5"];
const [index, registry] = await Promise.all([startWebServer({ needsLogin: true }), startRegistry()]);
afterAll(() => Promise.all([index.close(), registry.close()]));
for (const version of VERSIONS) {
  const archive = await shopArchive(version);
  index.publish(version, archive);
  await registry.push(archive);
}

describe.for([
  ["a repository with an index", index.url],
  ["an OCI registry", registry.url],
])("%s", ([, url]) => {
  test.for([
    [undefined, "2.0.0+build.5"],
    ["1.x", "1.10.0"],
    ["~1.2", "1.2.0"],
    [">=1.0.0-0 <2.0.0-0", "1.11.0-rc.1"],
    ["1.2.0", "1.2.0"],
    ["2.0.0", "2.0.0+build.5"],
  ])("the version %s is %s", async ([version, expected]) => {
    expect(await versionOf(url, { version })).toBe(expected);
  });

  test.for([
    [{ version: "3.x" }, /^SourceUnavailable: .* has no version 3.x of shop$/],
    [{ version: "newest" }, /^InvalidSource: "newest" is neither a version nor a range/],
    [{ name: "shpo" }, /^SourceUnavailable: .* has no chart shpo$/],
    [{ secret: "wrong" }, /^SourceUnavailable: .* answered HTTP 401; check the user and password in [\w.]+$/],
    [{ secret: "only-ca" }, /^SourceUnavailable: .* answered HTTP 401/],
    [{ secret: "no-ca" }, /^SourceUnavailable: .* is not trusted; put its CA under ca.crt/],
    [{ secret: "half" }, /^MissingSecret: .* needs the keys username and password/],
    [{ secret: "none" }, /^MissingSecret: there is no Secret none in the namespace of the Delivery itself/],
    [{ secret: "clustercontroller-ca" }, /^ForbiddenSecret/],
  ] as const)("%j is explained", async ([chart, fault]) => {
    expect(await faultOf(resolve(url, chart))).toMatch(fault);
  });

  test("a variant has its own version and values, over those of the Delivery", async () => {
    const helm = {
      values: { greeting: "plain" },
      valuesFrom: [{ secretRef: { name: "values" } }, { secretRef: { name: "values", key: "other" } }],
    };
    const variants = [
      { name: "canary", clusterSelector: "*", chartVersion: "2.x" },
      { name: "large", clusterSelector: "*", valuesFiles: ["large.yaml"], helmValues: { greeting: "big" } },
      { name: "same", clusterSelector: "*", chartVersion: "1.10.0" },
    ];
    const { revision, source } = await resolve(url, { version: "1.x" }, { helm, variants });
    expect(source).toBe(`shop 1.10.0, 2.0.0+build.5 from ${url}`);
    const given = (...chosen: string[]) => {
      const { archive, values } = chartGoalFor(revision, { name: "paris", variants: chosen });
      return [
        /^version: (.*)$/m.exec(archive.toString())[1],
        Object.assign({}, ...values.map((json) => JSON.parse(json))),
      ];
    };
    expect(given()).toEqual(["1.10.0", { greeting: "other" }]);
    expect(given("canary", "large")).toEqual(["2.0.0+build.5", { greeting: "big", size: "large" }]);
    expect(given("canary", "same")).toEqual(["1.10.0", { greeting: "other" }]);
  });
});

test.for([
  [{ valuesFrom: [{ secretRef: { name: "values", key: "prod" } }] }, /^MissingSecret: .* has no key prod$/],
  [{ valuesFrom: [{ secretRef: { name: "values", key: "bad" } }] }, /^InvalidSource: bad in the Secret values/],
  [{ valuesFrom: [{ secretRef: { name: "clustercontroller-ca" } }] }, /^ForbiddenSecret/],
  [{ valuesFiles: ["prod.yaml"] }, /there is no values file prod.yaml of shop/],
  [{ valuesFiles: ["../values.yaml"] }, /which is outside it/],
  [{ valuesFiles: ["/values.yaml"] }, /which is outside it/],
  [{ valuesFiles: ["--help"] }, /cannot be the path of a values file/],
] as const)("the values %j are refused, and no value is quoted", async ([helm, expected]) => {
  const fault = await faultOf(resolve(index.url, { version: "1.2.0" }, { helm }));
  expect(fault).toMatch(expected);
  expect(fault).not.toContain("hunter2");
});

test("a look downloads no chart, and sees a new version and one that is published again", async () => {
  const server = await webServer({}, "1.0.0");
  const source = remoteOf(deliveryOf(server.url, { version: "1.x" }), access);
  const first = await source.look();
  server.publish("2.0.0", await shopArchive("2.0.0"));
  expect(await source.look()).toBe(first);
  server.publish("1.0.0", await shopArchive("1.0.0", { "values.yaml": "size: other" }));
  const second = await source.look();
  server.publish("1.1.0", await shopArchive("1.1.0"));
  expect(new Set([first, second, await source.look()]).size).toBe(3);
  expect(new Set(server.requests.map(({ path }) => path))).toEqual(new Set(["/index.yaml"]));
});

test("an index that has not changed is not downloaded again", async () => {
  const server = await webServer({}, "1.0.0");
  const text = server.routes.get("/index.yaml");
  const statuses = [];
  server.routes.set("/index.yaml", ({ headers }, response) => {
    statuses.push(headers["if-none-match"] === '"a"' ? 304 : 200);
    response.writeHead(statuses.at(-1), { etag: '"a"' }).end(text);
  });
  expect([await versionOf(server.url), await versionOf(server.url)]).toEqual(["1.0.0", "1.0.0"]);
  expect(statuses).toEqual([200, 304]);
});

test("a large index is read for the one chart", async () => {
  const server = await webServer({}, "1.0.0", "1.1.0");
  const others = Array.from({ length: 20_000 }, (_, n) => `  shop-${n}:\n    - version: 9.0.0\n      urls: [a.tgz]\n`);
  server.routes.set(
    "/index.yaml",
    String(server.routes.get("/index.yaml")).replace("entries:\n", `$&${others.join("")}`),
  );
  expect(await versionOf(server.url)).toBe("1.1.0");
});

describe("a registry's Secret", () => {
  const { host } = new URL(registry.url);
  const WRONG = { username: "robot", password: "hunter2" };
  const docker = (auths: object) => ({ ".dockerconfigjson": JSON.stringify({ auths }) });
  const withKeys = (keys: object) => {
    const secrets = among(secretWith("login", { "ca.crt": CA, ...keys }));
    return faultOf(resolveAnySource(deliveryOf(registry.url, { version: "1.2.0" }), { secrets, signal }));
  };

  test.for([
    ["a user and password for Docker", docker({ "other.example.com": WRONG, [host]: LOGIN })],
    ["what docker login writes", docker({ [`https://${host}/v1/`]: { auth: BASIC } })],
    ["logins by path", docker({ [host]: WRONG, [`${host}/charts`]: LOGIN, [`${host}/charts/sh`]: WRONG })],
    ["a password with blanks after it", { ...LOGIN, password: `${LOGIN.password} \r\n\r\n` }],
    ["what PowerShell writes", { ...LOGIN, password: Buffer.from(`\uFEFF${LOGIN.password}\r\n`, "utf16le") }],
  ] as const)("may have %s", async ([, keys]) => {
    expect(await withKeys(keys)).toBe("it was fetched");
  });

  test.for([
    [
      "other hosts",
      docker({ "127.0.0.1": LOGIN, [`${host}0`]: LOGIN, "": LOGIN }),
      /^MissingSecret: .* has no login for/,
    ],
    ["a helper's entry", docker({ [host]: {} }), /^MissingSecret: .* no credential helper is run$/],
    ["no JSON", { ".dockerconfigjson": "hunter2" }, /^InvalidSource: .* is not the JSON of a Docker config$/],
    ["two lines", { ...LOGIN, password: "hunter2\nmore" }, /^InvalidSource: password .* must be one line of text$/],
  ] as const)("with %s is explained", async ([, keys, fault]) => {
    expect(await withKeys(keys)).toMatch(fault);
  });

  test.for(["docker.io", "registry-1.docker.io"])("has Docker Hub's login for %s under its old name", (hub) => {
    const config = Buffer.from(JSON.stringify({ auths: { "https://index.docker.io/v1/": LOGIN } }));
    expect(dockerLoginFor(new URL(`oci://${hub}/charts/shop`), config, "login")).toBe(BASIC);
  });
});

test("a range passes over a registry's tags that are no whole versions", async () => {
  await registry.push(await shopArchive("1.0.0"), "/tagged");
  registry.tag("/tagged", "1.0.0", ["20250101", "1.5", "latest"]);
  const url = `${registry.url}/tagged`;
  expect([await versionOf(url), await versionOf(url, { version: "1.x" })]).toEqual(["1.0.0", "1.0.0"]);
});

test("a registry on loopback needs no TLS, unless the Secret has a CA", async () => {
  const plain = await startRegistry({ isPlain: true });
  onTestFinished(() => plain.close());
  await plain.push(await shopArchive("1.0.0"));
  expect(await versionOf(plain.url, { secret: "no-ca" })).toBe("1.0.0");
  expect(await faultOf(resolve(plain.url))).toMatch(/the connection to .* failed/);
});

test("a directory's dependency is fetched at the version that its lock file has", async () => {
  const { url, requests } = await webServer({}, "1.0.0", "1.1.0");
  vi.stubEnv("SSL_CERT_FILE", CA_FILE);
  onTestFinished(() => void vi.unstubAllEnvs());
  const dir = scratchDir("chart");
  const needs = (version: string) => `dependencies: [{name: shop, version: ${version}, repository: "${url}"}]\n`;
  writeFileSync(join(dir, "Chart.yaml"), `apiVersion: v2\nname: mall\nversion: 3.0.0\n${needs("1.x")}`);
  expect(String((await readLocalChart(dir)).tar)).toContain("name: shop\nversion: 1.1.0");
  writeFileSync(join(dir, "Chart.lock"), needs("1.0.0"));
  await readLocalChart(dir);
  expect(requests.at(-1).path).toBe("/shop-1.0.0.tgz");
});

describe("a broken repository", () => {
  test.for([
    ["/index.yaml", "<html>Please sign in</html>", /is no index of charts/],
    ["/index.yaml", "", /is no index of charts/],
    ["/index.yaml", (_, response) => response.writeHead(503).end(), /answered HTTP 503/],
    ["/index.yaml", redirectTo("/index.yaml"), /redirects more than 10 times/],
    ["/index.yaml", redirectTo("file:///index.yaml"), /points away from HTTPS/],
    ["/shop-1.0.0.tgz", "something else", /does not have the digest that is listed for it/],
    ["/shop-1.0.0.tgz", (request) => request.socket.destroy(), /the connection to .* failed/],
    ["/shop-1.0.0.tgz", (_, response) => response.end(Buffer.alloc(33 << 20)), /^TooLarge: .* limit of 32 MiB/],
  ] as const)("is explained: %s, %#", async ([path, route, fault]) => {
    const server = await webServer({}, "1.0.0");
    server.routes.set(path, route);
    expect(await faultOf(resolve(server.url))).toMatch(fault);
  });

  test.for([
    [{ name: "shop/templates/a.yaml", type: "symlink", linkname: "../values.yaml" }, /which is a link or a device/],
    [{ name: "shop/templates/a.yaml", type: "link", linkname: "shop/values.yaml" }, /which is a link or a device/],
    [{ name: "shop/../../a.yaml" }, /could leave its directory/],
    [{ name: "../a.yaml" }, /could leave its directory/],
    [{ name: "/a/b.yaml" }, /could leave its directory/],
    [{ name: "shop/..\\a.yaml" }, /could leave its directory/],
    [{ name: "shop/values.yaml" }, /has "values.yaml" twice/],
  ] as const)("an archive with %j is refused, also as a dependency", async ([header, fault]) => {
    const server = await webServer();
    const odd = await shopArchive("1.0.0", {}, header);
    server.publish("1.0.0", odd);
    expect(await faultOf(resolve(server.url))).toMatch(fault);
    server.publish("1.0.0", await shopArchive("1.0.0", { "charts/inner.tgz": odd }));
    expect(await faultOf(resolve(server.url))).toMatch(/link or a device|could leave|twice/);
  });
});

test("what looks like an option or leaves its directory is refused before any request", async () => {
  const { url, host, requests } = await webServer({}, "1.0.0");
  const refused = [
    ...["--help", `-${url}`, "file:///charts", `ftp://${host}`, `${url}/a/../b`, `oci://${host}/%2e%2e`, `${url}/?a`]
      .concat(`https://robot:hunter2@${host}`)
      .map((repository) => resolve(repository)),
    ...["--help", "../shop", "a/b", "..", "shop?a"].map((name) => resolve(url, { name })),
    ...["--devel", "../1.0.0", "1.0.0/../a", "1.0.0\n"].map((version) => resolve(url, { version })),
    resolve(url, {}, { variants: [{ name: "a", clusterSelector: "*", chartVersion: "--devel" }] }),
  ];
  for (const fault of await Promise.all(refused.map(faultOf))) expect(fault).toMatch(/^InvalidSource: (?!.*hunter2)/);
  expect(requests).toEqual([]);
});

describe("the credentials go to no other server", () => {
  const unsigned = (path: string) => [{ path, authorization: undefined }];

  test("that the index names", async () => {
    const [server, other] = [await webServer({ needsLogin: true }), await webServer({}, "1.0.0")];
    server.publish("1.0.0", other.routes.get("/shop-1.0.0.tgz") as Buffer, { urls: [`${other.url}/shop-1.0.0.tgz`] });
    expect(await versionOf(server.url)).toBe("1.0.0");
    expect(other.requests).toEqual(unsigned("/shop-1.0.0.tgz"));
  });

  test("that the index names as a registry", async () => {
    const server = await webServer({ needsLogin: true });
    server.publish("1.2.0", Buffer.alloc(0), { urls: [`${registry.url}/shop:1.2.0`] });
    expect(await faultOf(resolve(server.url))).toContain("answered HTTP 401");
  });

  test("that the repository redirects to, nor back from there", async () => {
    const [server, other] = [await webServer({}, "1.0.0"), await webServer()];
    server.routes.set("/moved.tgz", server.routes.get("/shop-1.0.0.tgz"));
    server.routes.set("/shop-1.0.0.tgz", redirectTo(`${other.url}/a`));
    other.routes.set("/a", redirectTo(`${server.url}/moved.tgz`));
    expect(await versionOf(server.url)).toBe("1.0.0");
    expect([other.requests, server.requests.slice(-1)]).toEqual([unsigned("/a"), unsigned("/moved.tgz")]);
  });

  test("that the registry keeps its blobs on", async () => {
    const [cdn, archive] = [await webServer(), await shopArchive("1.0.0")];
    const digest = digestOf(archive);
    const path = `/docker/registry/v2/blobs/sha256/${digest.slice(0, 2)}/${digest}/data`;
    cdn.routes.set(path, archive);
    await registry.push(archive, "/cdn");
    await registry.stop();
    await registry.start({ blobsAt: cdn.url });
    onTestFinished(async () => {
      await registry.stop();
      await registry.start();
    });
    expect(await versionOf(`${registry.url}/cdn`)).toBe("1.0.0");
    expect(cdn.requests).toEqual(unsigned(path));
  });

  test("that the registry has its logins on, unless the Secret names it", async () => {
    const [server, logins, archive] = [await webServer(), await webServer(), await shopArchive("1.0.0")];
    const digest = `sha256:${digestOf(archive)}`;
    const layers = [{ mediaType: "application/vnd.cncf.helm.chart.content.v1.tar+gzip", digest }];
    const challenge = { "www-authenticate": `Bearer realm="${logins.url}/token",service="charts"` };
    for (const [path, body] of [
      ["manifests/1.0.0", JSON.stringify({ layers })],
      [`blobs/${digest}`, archive],
    ]) {
      server.routes.set(`/v2/shop/${path}`, ({ headers }, response) =>
        headers.authorization === "Bearer granted" ? response.end(body) : response.writeHead(401, challenge).end(),
      );
    }
    logins.routes.set("/token", '{"token": "granted"}');
    const delivery = deliveryOf(`oci://${server.host}`, { version: "1.0.0" });
    expect(await faultOf(resolveAnySource(delivery, access))).toContain(`wants the password sent to ${logins.host}`);
    expect(logins.requests).toEqual([]);

    expect(await versionOf(`oci://${server.host}`, { version: "1.0.0", secret: "only-ca" })).toBe("1.0.0");
    const secrets = among(secretWith("login", { ...LOGIN, "ca.crt": CA, loginHost: logins.host }));
    await resolveAnySource(delivery, { secrets, signal });
    expect(logins.requests.map(({ authorization }) => authorization)).toEqual([undefined, `Basic ${BASIC}`]);
  });
});
