import type { ClientRequest } from "node:http";
import { isIP } from "node:net";
import { TLSSocket } from "node:tls";
import { codeOf, messageOf } from "../../runtime/errors.ts";
import { bareHost } from "../../tunnel/address.ts";
import { type Finding, fail, failWith, ok, skipped } from "./finding.ts";

const STEPS = ["dns", "proxy", "tcp", "tls", "upgrade"] as const;
type Step = (typeof STEPS)[number];

/** Follows one real dial, and says of each step whether it passed. */
export class DialSteps {
  readonly #url: URL;
  readonly #proxy: URL | undefined;
  readonly #passed = new Map<Step, Finding>();
  #code: string | undefined;
  #proxyStatus: number | undefined;
  #status: number | undefined;

  constructor(url: URL, proxy: URL | undefined) {
    this.#url = url;
    this.#proxy = proxy;
    if (isIP(bareHost(url))) this.#note(skipped("dns", "the address is an IP address"));
    else if (proxy) this.#note(skipped("dns", "the proxy resolves the name"));
    if (!proxy) this.#note(skipped("proxy", "none is set for this address"));
    if (url.protocol !== "wss:") this.#note(skipped("tls", "not a wss:// address; the link has its own TLS inside"));
  }

  /** The WebSocket opened, so a failure lies beyond these steps. */
  get upgraded(): boolean {
    return this.#passed.has("upgrade");
  }

  readonly watch = (request: ClientRequest): void => {
    const { host, hostname } = this.#url;
    request.on("error", (error) => {
      this.#code ??= codeOf(error);
    });
    request.prependOnceListener("response", ({ statusCode }) => {
      this.#status = statusCode;
    });
    request.once("upgrade", () => this.#note(ok("upgrade", "the WebSocket opened")));
    request.once("proxyConnect", ({ statusCode }: { statusCode: number }) => {
      this.#proxyStatus = statusCode;
      if (statusCode !== 200) return;
      this.#note(ok("proxy", `${this.#proxy?.host} opened a tunnel`));
      this.#note(ok("tcp", `the proxy connected to ${host}`));
    });
    request.once("socket", (socket) => {
      const addresses: string[] = [];
      socket.on("lookup", (error, address) => {
        if (!error && addresses.push(address)) this.#note(ok("dns", `${hostname} is ${addresses.join(", ")}`));
      });
      socket.once("connect", () => this.#note(ok("tcp", `connected to ${host}`)));
      if (!(socket instanceof TLSSocket)) return;
      socket.once("secureConnect", () => {
        const until = socket.getPeerCertificate().valid_to;
        this.#note(ok("tls", `${socket.getProtocol()}, with a trusted certificate that is good until ${until}`));
      });
    });
  };

  /** One for each step. The error, if the dial had one, belongs to the first step that did not pass. */
  findings(error?: unknown): Finding[] {
    const failed = STEPS.find((step) => !this.#passed.has(step));
    return STEPS.map((step) => {
      if (step === failed) return this.#explain(step, error);
      return this.#passed.get(step) ?? skipped(step, `${failed} failed`);
    });
  }

  #note(finding: Finding): void {
    const step = STEPS.find((known) => known === finding.check);
    if (step) this.#passed.set(step, finding);
  }

  #explain(step: Step, error: unknown): Finding {
    const { host, hostname } = this.#url;
    const cause = messageOf(error);
    switch (step) {
      case "dns":
        return fail(step, `${hostname} does not resolve: ${cause}`, "correct --parent-cluster, or this machine's DNS");
      case "proxy":
        return this.#explainProxy(cause);
      case "tcp":
        return this.#code === "ECONNREFUSED"
          ? fail(
              step,
              `the port is closed: ${host} refused the connection`,
              "start the parent's daemon, and check that its --tunnel-listen has the port of --parent-cluster",
            )
          : fail(
              step,
              `cannot connect to ${host}: ${cause}`,
              "open the firewalls on the way, or set HTTPS_PROXY if this site must use a proxy",
            );
      case "tls":
        return this.#explainTls(error);
      case "upgrade":
        return fail(step, cause, this.#upgradeCure());
    }
  }

  #explainProxy(cause: string): Finding {
    const status = this.#proxyStatus;
    const proxy = `the proxy ${this.#proxy?.host}`;
    const { host } = this.#url;
    const exempt = "or add the parent to NO_PROXY";
    if (status === undefined) {
      return fail("proxy", `cannot open a tunnel: ${cause}`, `correct HTTPS_PROXY and HTTP_PROXY, ${exempt}`);
    }
    if (status === 407) {
      return fail(
        "proxy",
        `${proxy} refused: it wants a valid user and password (HTTP 407)`,
        "put them, percent-encoded, in its variable: http://USER:PASSWORD@HOST:PORT",
      );
    }
    return status >= 500
      ? fail("proxy", `${proxy} cannot reach ${host} (HTTP ${status})`, `check that the parent is up, ${exempt}`)
      : fail(
          "proxy",
          `${proxy} refused a tunnel to ${host} (HTTP ${status})`,
          `have it allow CONNECT to that host and port (many allow only 443), ${exempt}`,
        );
  }

  #explainTls(error: unknown): Finding {
    if (/wrong version number|packet length too long/.test(messageOf(error))) {
      return fail("tls", `${this.#url.host} does not speak TLS`, "a daemon's own port takes host:port or ws://");
    }
    if (this.#code === "CERT_HAS_EXPIRED" || this.#code === "CERT_NOT_YET_VALID") {
      return fail("tls", messageOf(error), "set this machine's clock, or else renew the ingress's certificate");
    }
    return failWith("tls", error, "give the ingress a certificate for this name, from a CA in --parent-ca-file");
  }

  #upgradeCure(): string {
    const status = this.#status ?? 0;
    if (status === 426) return "have the ingress use HTTP/1.1 and pass on the Upgrade and Connection headers";
    if (status >= 500) return "check that the parent's daemon is up and ready behind the ingress, and try again";
    if (status === 401 || status === 403) return "let this path through the ingress; daemons check each other inside";
    if (status >= 300 && status < 400) return "daemons follow no redirect; give the final address, often a wss:// one";
    const scheme = this.#url.protocol === "ws:" ? ", and use wss:// if it speaks TLS" : "";
    return `check that the port and path lead to the parent's --tunnel-listen${scheme}`;
  }
}
