import type { SecureContext } from "node:tls";
import { type Greeting, hearGreeting } from "../../daemon/greeting.ts";
import type { DaemonOptions } from "../../daemon/options.ts";
import { type MemberState, rejoinCure } from "../../daemon/stored-state.ts";
import type { Member } from "../../identity/member.ts";
import { FleetTrust } from "../../identity/trust.ts";
import { messageOf } from "../../runtime/errors.ts";
import { dialUrl } from "../../tunnel/address.ts";
import type { DialOptions } from "../../tunnel/dial.ts";
import { type Hello, LinkRefused } from "../../tunnel/link.ts";
import { proxyFor } from "../../tunnel/proxy.ts";
import { secureContextOf } from "../../tunnel/secure.ts";
import { checkClock } from "./clock.ts";
import { DialSteps } from "./dial-steps.ts";
import { type Finding, fail, failWith, inTime, ok, type Patience, type Section, skipped, warn } from "./finding.ts";

const AFTER_UPGRADE = ["certificate", "membership", "route", "clock"];
const FINGERPRINT_CHARS = 12;

interface Caller extends Patience {
  options: DaemonOptions;
  /** Undefined if the daemon has neither a usable identity nor a token. */
  credentials: MemberState | undefined;
}

interface Greeted extends Greeting {
  aheadMs: number | undefined;
}

export async function checkParents(caller: Caller): Promise<Section[]> {
  const sections = await Promise.all(
    caller.options.parents.map(async (address) => ({
      subject: `parent ${address}`,
      findings: await checkAddress(address, caller),
    })),
  );
  const isAnyGood = sections.some(({ findings }) => findings.every(({ status }) => status !== "fail"));
  if (!isAnyGood) return sections;
  // Of a parent's replicas only the leader listens.
  const excuse = (finding: Finding): Finding =>
    finding.check === "tcp" && finding.status === "fail"
      ? warn(
          "tcp",
          finding.message,
          `none if this is a standby replica, as another address works; else ${finding.cure}`,
        )
      : finding;
  return sections.map(({ subject, findings }) => ({ subject, findings: findings.map(excuse) }));
}

async function checkAddress(address: string, caller: Caller): Promise<Finding[]> {
  const url = dialUrl(address);
  if (!url) throw new Error(`${address} cannot be dialled`);
  let steps: DialSteps;
  try {
    steps = new DialSteps(url, proxyFor(url, process.env));
  } catch (error) {
    return thenSkipped([failWith("proxy", error)]);
  }
  let greeted: Greeted;
  try {
    greeted = await hearHello(address, secureContextOf(), caller, steps.watch);
  } catch (error) {
    if (!steps.upgraded) return thenSkipped(steps.findings(error));
    const cure = "check that this address leads to a daemon's --tunnel-listen, and not to another WebSocket server";
    return thenSkipped([...steps.findings(), fail("certificate", `no daemon answered: ${messageOf(error)}`, cure)]);
  }
  const findings = [...steps.findings(), checkFleet(greeted, caller.credentials)];
  if (findings.at(-1)?.status === "fail") return thenSkipped(findings);
  return [
    ...findings,
    await checkMembership(address, caller),
    checkRoute(greeted.hello),
    checkClock(greeted.aheadMs, "the fleet's"),
  ];
}

function thenSkipped(findings: Finding[]): Finding[] {
  const failed = findings.find(({ status }) => status === "fail")?.check;
  const rest = AFTER_UPGRADE.filter((check) => !findings.some((finding) => finding.check === check));
  return [...findings, ...rest.map((check) => skipped(check, `${failed} failed`))];
}

function hearHello(
  address: string,
  secureContext: SecureContext,
  caller: Caller,
  watch?: DialOptions["watch"],
): Promise<Greeted> {
  return inTime(caller, async (signal) => {
    const dialling = { secureContext: () => secureContext, outerCa: caller.options.parentCa, lifetime: signal, watch };
    const greeting = await hearGreeting(address, dialling);
    const { timeMs } = greeting.hello;
    return { ...greeting, aheadMs: timeMs === undefined ? undefined : caller.clock.wallMs() - timeMs };
  });
}

function checkFleet({ hello, certificate }: Greeted, credentials: MemberState | undefined): Finding {
  let shown: FleetTrust;
  let parent: Member;
  try {
    shown = new FleetTrust(hello.ca ?? "");
    parent = shown.identify(certificate ?? "");
  } catch (error) {
    const message = `its certificate is not from the CA that it shows: ${messageOf(error)}`;
    return fail("certificate", message, "check --parent-cluster, and what stands between here and there");
  }
  const path = parent.path.join("/");
  const brief = (fingerprint: string): string => fingerprint.slice(0, FINGERPRINT_CHARS);
  if (!credentials) {
    const claim = `it claims to be ${path} under CA ${brief(shown.fingerprint)}`;
    return skipped("certificate", `${claim}, and there is no identity or token to check that by`);
  }
  const source = credentials.identity ? "the stored identity" : "the join token";
  if (shown.fingerprint === credentials.caFingerprint) {
    return ok("certificate", `it is ${path}, under the CA of ${source} (${brief(shown.fingerprint)})`);
  }
  return fail(
    "certificate",
    `it has another fleet's CA (${brief(shown.fingerprint)}) than ${source} (${brief(credentials.caFingerprint)})`,
    `correct --parent-cluster, or ${credentials.identity ? "start with an empty state and " : "use "}a token of that fleet`,
  );
}

/** The parent judges a certificate before it says hello, and it may know of a revocation that this cluster does not. */
async function checkMembership(address: string, caller: Caller): Promise<Finding> {
  const check = "membership";
  const { name } = caller.options;
  const identity = caller.credentials?.identity;
  if (!identity) return skipped(check, "there is no certificate to show, and trying a token would spend it");
  try {
    await hearHello(address, secureContextOf(identity), caller);
    return ok(check, `it accepts the certificate of ${name}`);
  } catch (error) {
    const message = `it does not accept this cluster: ${messageOf(error)}`;
    switch (error instanceof LinkRefused && error.ending.reason) {
      case "Revoked":
        return fail(check, message, rejoinCure(name));
      case "Expired":
        return warn(check, message, "start the daemon, which renews it as soon as it reaches the root");
      case "NotHigher":
        return fail(check, message, "set --parent-cluster to the home parent, or move this cluster beneath that one");
      default:
        return fail(check, message, "see the parent's log");
    }
  }
}

function checkRoute({ reachesRoot }: Hello): Finding {
  if (reachesRoot === undefined) return skipped("route", "it did not say whether it reaches the root");
  return reachesRoot
    ? ok("route", "it reaches the root")
    : warn("route", "it is cut off from the root, so joins and renewals wait", "run doctor on the parent");
}
