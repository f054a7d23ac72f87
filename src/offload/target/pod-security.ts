import type { PodTemplate } from "../../api/delegate-pod.ts";
import { valuesAt } from "../files.ts";

const CAPABILITIES =
  `AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID
  SYS_CHROOT`.split(/\s+/);
const SYSCTLS = `kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_unprivileged_port_start
  net.ipv4.tcp_syncookies net.ipv4.ping_group_range net.ipv4.ip_local_reserved_ports net.ipv4.tcp_keepalive_time
  net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes net.ipv4.tcp_rmem
  net.ipv4.tcp_wmem`.split(/\s+/);
const PROFILES = ["RuntimeDefault", "Localhost"];
const APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/";

type Rule = [path: string, allowed: readonly unknown[]];

const IN_ANY_CONTEXT: Rule[] = [
  ["securityContext.windowsOptions.hostProcess", [false]],
  ["securityContext.appArmorProfile.type", PROFILES],
  ["securityContext.seccompProfile.type", PROFILES],
  [
    "securityContext.seLinuxOptions.type",
    ["", "container_t", "container_init_t", "container_kvm_t", "container_engine_t"],
  ],
  ["securityContext.seLinuxOptions.user", [""]],
  ["securityContext.seLinuxOptions.role", [""]],
];

const HANDLERS = ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop"];

const IN_A_CONTAINER: Rule[] = [
  ...IN_ANY_CONTEXT,
  ["securityContext.privileged", [false]],
  ["securityContext.capabilities.add", CAPABILITIES],
  ["securityContext.procMount", ["Default"]],
  ["ports.hostPort", [0]],
  ...HANDLERS.flatMap((handler): Rule[] => [
    [`${handler}.httpGet.host`, [""]],
    [`${handler}.tcpSocket.host`, [""]],
  ]),
];

const BASELINE: Rule[] = [
  ["hostNetwork", [false]],
  ["hostPID", [false]],
  ["hostIPC", [false]],
  ["volumes.hostPath", []],
  ["securityContext.sysctls.name", SYSCTLS],
  ...IN_ANY_CONTEXT,
  ...["containers", "initContainers"].flatMap((list) =>
    IN_A_CONTAINER.map(([path, allowed]): Rule => [`${list}.${path}`, allowed]),
  ),
];

/** The fields by which a pod breaks the Pod Security Standard `baseline`. */
export function baselineViolations({ spec, annotations = {} }: PodTemplate): string[] {
  const fields = BASELINE.filter(([path, allowed]) => valuesAt(spec, path).some((value) => !allowed.includes(value)));
  const profiles = Object.entries(annotations).filter(
    ([key, value]) => key.startsWith(APPARMOR_ANNOTATION) && !/^(runtime\/default$|localhost\/|$)/.test(value),
  );
  return [...fields, ...profiles].map(([name]) => name);
}
