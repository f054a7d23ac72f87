import { writeFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { delimiter, join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { MAX_FETCHES_PER_SERVER } from "../../../src/delivery/source/turns.ts";
import { findProgram } from "../../../src/runtime/program.ts";
import "../../support/binaries.ts";
import { eventually } from "../../support/eventually.ts";
import { scratchDir } from "../../support/scratch.ts";
import { faultOf, fetchGit, saying, textsOf } from "./fetching.ts";
import { BASIC, type HttpsGitServer, LOGIN, startHttpsGitServer, TOKEN } from "./https-server.ts";
import type { TestRepository } from "./repository.ts";
import { keyPair, type SshGitServer, startSshGitServer } from "./ssh-server.ts";

let https: HttpsGitServer;
let ssh: SshGitServer;
beforeAll(async () => {
  https = await startHttpsGitServer();
  ssh = await startSshGitServer();
});
afterAll(() => Promise.all([https?.close(), ssh?.close()]));

test.each(["https", "ssh"])("over %s, a ref is a branch, a tag or a commit", async (transport) => {
  const server = transport === "ssh" ? ssh : https;
  const repository = await server.create("refs");
  const first = await repository.push({ "sign.yaml": saying("first") });
  const tagged = await repository.push({ "sign.yaml": saying("tagged") });
  await repository.git("tag", "--annotate", "--message=One", "v1");
  await repository.publish("v1");
  await repository.push({ "sign.yaml": saying("main") });
  await repository.push({ "sign.yaml": saying("next") }, "next");
  await repository.push({ "sign.yaml": saying("other") }, "team/next");
  const at = (ref?: string) => fetchGit({ url: repository.url, ref }, server.credentials);

  expect(await textsOf(at())).toEqual(["sign=main"]);
  expect(await textsOf(at("next"))).toEqual(["sign=next"]);
  expect(await textsOf(at(first))).toEqual(["sign=first"]);
  expect((await at("v1")).source).toBe(`${repository.url} at ${tagged}`);
  expect(await faultOf(at("mian"))).toMatch(/^InvalidSource: .* has no branch or tag "mian"$/);
  expect(await faultOf(at(first.slice(0, 8)))).toContain("a commit needs its whole hash");
  expect(await faultOf(at("1".repeat(40)))).toContain("it has no such commit");

  await repository.publish("HEAD:refs/heads/v1");
  expect(await faultOf(at("v1"))).toContain("write refs/heads/v1 or refs/tags/v1");
  expect(await textsOf(at("refs/tags/v1"))).toEqual(["sign=tagged"]);
});

describe("over HTTPS", () => {
  let url: string;
  beforeAll(async () => {
    const repository = await https.create("shop");
    await repository.push({ "sign.yaml": saying("open") });
    url = repository.url;
  });

  test("a token will do, and so will a password from a file that ends its line", async () => {
    expect(await textsOf(fetchGit({ url }, { bearerToken: TOKEN, "ca.crt": https.ca }))).toEqual(["sign=open"]);
    const keys = { ...https.credentials, password: `${LOGIN.password}\r\n` };
    expect(await textsOf(fetchGit({ url }, keys))).toEqual(["sign=open"]);
  });

  test("each slip in the Secret or the URL is named", async () => {
    const { credentials, ca, origin } = https;
    expect(await faultOf(fetchGit({ url }, { "ca.crt": ca }))).toContain("it needs credentials");
    expect(await faultOf(fetchGit({ url }, { ...credentials, password: "wrong" }))).toContain("refused those given");
    expect(await faultOf(fetchGit({ url }, { pasword: "x" }))).toMatch(
      /^MissingSecret: the Secret login needs username/,
    );
    expect(await faultOf(fetchGit({ url }, { bearerToken: "a\nb" }))).toContain("must be one line");
    expect(await faultOf(fetchGit({ url, secretRef: { name: "none" } }))).toMatch(/^MissingSecret/);
    expect(await faultOf(fetchGit({ url, secretRef: { name: "clustercontroller-ca" } }))).toMatch(/^ForbiddenSecret/);
    expect(await faultOf(fetchGit({ url: `${origin}/shpo.git` }, credentials))).toContain("no such repository");
    const empty = await https.create("empty");
    expect(await faultOf(fetchGit({ url: empty.url }, credentials))).toContain("has no default branch");
  });

  test("a server whose certificate is not trusted is sent nothing", async () => {
    const before = https.requests.length;
    expect(await faultOf(fetchGit({ url }, LOGIN))).toContain("its certificate is not trusted");
    expect(https.requests).toHaveLength(before);
  });

  test("a redirect is followed only without credentials", async () => {
    const other = await startHttpsGitServer(https.identity);
    onTestFinished(() => other.close());
    await (await other.create("public")).push({ "sign.yaml": saying("moved") });
    other.requests.length = 0;
    https.detours.set("moved", (request, response) =>
      response.writeHead(302, { location: other.origin + request.url?.replace("moved", "public") }).end(),
    );
    const moved = { url: `${https.origin}/moved.git` };

    expect(await faultOf(fetchGit(moved, https.credentials))).toContain("it redirects");
    expect(other.requests).toEqual([]);
    expect(await textsOf(fetchGit(moved, { "ca.crt": https.ca }))).toEqual(["sign=moved"]);
  });

  test("a word in the URL is not taken for the cause", async () => {
    https.detours.set("certificates", (_, response) => response.writeHead(503).end());
    const fault = await faultOf(fetchGit({ url: `${https.origin}/certificates.git` }, https.credentials));
    expect(fault).toMatch(/returned error: 503$/);
  });

  test("a server that never answers is named", async () => {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => void vi.useRealTimers());
    https.detours.set("silent", () => vi.advanceTimersByTime(30_000));
    const silent = `${https.origin}/silent.git`;
    expect(await faultOf(fetchGit({ url: silent }, https.credentials))).toContain(
      `SourceUnavailable: cannot fetch ${silent}: it is silent or too slow`,
    );
  });

  test("only a few commits are fetched from one server at once, and another server does not wait", async () => {
    const held: ServerResponse[] = [];
    https.detours.set("busy", (_, response) => held.push(response));
    const busy = { url: `${https.origin}/busy.git`, ref: "1".repeat(40) };
    const faults = Array.from({ length: MAX_FETCHES_PER_SERVER + 2 }, () => faultOf(fetchGit(busy, https.credentials)));
    await eventually(() => expect(held).toHaveLength(MAX_FETCHES_PER_SERVER));
    const elsewhere = await ssh.create("elsewhere");
    await elsewhere.push({ "sign.yaml": saying("open") });
    expect(await textsOf(fetchGit({ url: elsewhere.url }, ssh.credentials))).toEqual(["sign=open"]);
    expect(held).toHaveLength(MAX_FETCHES_PER_SERVER);

    https.detours.delete("busy");
    for (const response of held) response.writeHead(404).end();
    for (const fault of await Promise.all(faults)) expect(fault).toContain("no such repository");
  });

  test("a server's complaint is shown without the credentials that it says back", async () => {
    https.detours.set("chatty", (request, response) => {
      const line = `ERR \x1b[2Jbad login ${request.headers.authorization} ${LOGIN.password}`;
      response.writeHead(200, { "content-type": "application/x-git-upload-pack-advertisement" });
      response.end((line.length + 4).toString(16).padStart(4, "0") + line);
    });
    const fault = await faultOf(fetchGit({ url: `${https.origin}/chatty.git` }, https.credentials));
    expect(fault).toContain("bad login Basic *** ***");
    for (const hidden of [BASIC, LOGIN.password, "\x1b"]) expect(fault).not.toContain(hidden);
  });
});

describe("over SSH", () => {
  let repository: TestRepository;
  const withKeys = (keys: object) => fetchGit({ url: repository.url }, { ...ssh.credentials, ...keys });
  beforeAll(async () => {
    repository = await ssh.create("shop");
    await repository.push({ "sign.yaml": saying("open") });
  });

  test("nobody logs in to a server whose host key is another, unknown or not given", async () => {
    const [stranger, before] = [(await keyPair()).public, ssh.logins()];
    expect(await faultOf(withKeys({ known_hosts: ssh.knownAs(stranger) }))).toContain("is not the one in known_hosts");
    expect(await faultOf(withKeys({ known_hosts: `git.example.com ${stranger}` }))).toContain("is not in known_hosts");
    expect(await faultOf(withKeys({ known_hosts: "" }))).toMatch(/^MissingSecret: .* needs known_hosts/);
    expect(await faultOf(fetchGit({ url: repository.url }))).toMatch(/^MissingSecret: an SSH URL needs a Secret/);
    expect(ssh.logins()).toBe(before);
  });

  test("an identity that is wrong, locked or only the public half is named", async () => {
    const [other, locked] = [await keyPair(), await keyPair("a passphrase")];
    expect(await faultOf(withKeys({ identity: other.private }))).toContain("it refused the identity");
    expect(await faultOf(withKeys({ identity: locked.private }))).toContain("has a passphrase");
    expect(await faultOf(withKeys({ identity: other.public }))).toContain("needs identity, a private key");
  });

  test("user@host:repository is one in that user's home", async () => {
    // This form cannot name a port, so the real ssh is told the server's.
    const { hostname, port } = new URL(repository.url);
    const bin = scratchDir("bin");
    writeFileSync(join(bin, "ssh"), `#!/bin/sh\nexec "${await findProgram("ssh")}" -p ${port} "$@"\n`, { mode: 0o755 });
    vi.stubEnv("PATH", bin + delimiter + process.env.PATH);
    onTestFinished(() => void vi.unstubAllEnvs());
    const at = (path: string) => fetchGit({ url: `git@${hostname}:${path}` }, ssh.credentials);
    expect(await textsOf(at("shop.git"))).toEqual(["sign=open"]);
    expect(await faultOf(at("shpo.git"))).toContain("there is no such repository");
  });

  test("a port that does not speak SSH is explained in the words of ssh", async () => {
    const url = `ssh://git@${new URL(https.origin).host}/shop.git`;
    expect(await faultOf(fetchGit({ url }, ssh.credentials))).toMatch(/Connection (closed|reset)/);
  });

  test("a key that Windows saved will do, under the name that Kubernetes gives it", async () => {
    const { identity, known_hosts } = ssh.credentials;
    const keys = { "ssh-privatekey": identity.trim().replaceAll("\n", "\r\n"), known_hosts };
    expect(await textsOf(fetchGit({ url: repository.url }, keys))).toEqual(["sign=open"]);
  });
});
