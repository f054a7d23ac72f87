/** Pod templates that a source might send, for the tests of what a target lets in. */

export const inPod = (spec = {}) => ({ spec: { containers: [{ name: "main", image: "busybox" }], ...spec } });
export const inContainer = (fields, list = "containers") =>
  inPod({ [list]: [{ name: list.toLowerCase(), image: "busybox", ...fields }] });
export const withVolume = (volume) => inPod({ volumes: [{ name: "data", ...volume }] });
export const projecting = (source) => withVolume({ projected: { sources: [source] } });

const LISTS = ["containers", "initContainers"];

/** Every way to name the Secret or ConfigMap `own` that can be met with a copy. */
export const COPIED_REFERENCES = [
  withVolume({ secret: { secretName: "own" } }),
  withVolume({ configMap: { name: "own" } }),
  projecting({ secret: { name: "own" } }),
  projecting({ configMap: { name: "own" } }),
  inPod({ imagePullSecrets: [{ name: "own" }] }),
  ...LISTS.flatMap((list) =>
    ["secret", "configMap"].flatMap((kind) => [
      inContainer({ env: [{ name: "A", valueFrom: { [`${kind}KeyRef`]: { name: "own", key: "key" } } }] }, list),
      inContainer({ envFrom: [{ [`${kind}Ref`]: { name: "own" } }] }, list),
    ]),
  ),
];

/** The volumes that hand the Secret `own` to a driver, or reach storage. */
export const DRIVER_VOLUMES = [
  ...["cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos"].map((type) =>
    withVolume({ [type]: { secretRef: { name: "own" } } }),
  ),
  withVolume({ azureFile: { secretName: "own", shareName: "share" } }),
  withVolume({ csi: { driver: "driver", nodePublishSecretRef: { name: "own" } } }),
  withVolume({ persistentVolumeClaim: { claimName: "own" } }),
  withVolume({ ephemeral: {} }),
  projecting({ podCertificate: {} }),
];

const profiles = [{ type: "Unconfined" }, { type: "RuntimeDefault" }, { type: "Localhost", localhostProfile: "p" }];
const anyContext = [
  ...profiles.flatMap((profile) => [{ seccompProfile: profile }, { appArmorProfile: profile }]),
  ...["spc_t", "container_t", "container_init_t", "container_kvm_t", "container_engine_t"].map((type) => ({
    seLinuxOptions: { type },
  })),
  ...["user", "role", "level"].map((field) => ({ seLinuxOptions: { [field]: "s0" } })),
  { windowsOptions: { hostProcess: false } },
  { runAsUser: 0 },
];
const capabilities =
  `AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID
  SYS_CHROOT NET_RAW NET_ADMIN SYS_ADMIN ALL chown CAP_CHOWN`.split(/\s+/);
const sysctls = `ip_local_port_range ip_unprivileged_port_start tcp_syncookies ping_group_range ip_local_reserved_ports
  tcp_keepalive_time tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes tcp_rmem tcp_wmem ip_forward`.split(
  /\s+/,
);
const handlers = ["", "127.0.0.1"].flatMap((host) => [
  { httpGet: { host, port: 1 } },
  { tcpSocket: { host, port: 1 } },
]);

/** Valid pods on both sides of each rule of Pod Security baseline. */
const AROUND_BASELINE = [
  ...["hostNetwork", "hostPID", "hostIPC"].flatMap((field) => [true, false, null].map((on) => inPod({ [field]: on }))),
  inPod({ hostNetwork: true, securityContext: { windowsOptions: { hostProcess: true } } }),
  withVolume({ hostPath: { path: "/data" } }),
  withVolume({ hostPath: null, emptyDir: {} }),
  ...anyContext.map((securityContext) => inPod({ securityContext })),
  ...["kernel.shm_rmid_forced", "kernel.msgmax", ...sysctls.map((name) => `net.ipv4.${name}`)].map((name) =>
    inPod({ securityContext: { sysctls: [{ name, value: "1" }] } }),
  ),
  ...capabilities.map((name) => inContainer({ securityContext: { capabilities: { add: ["KILL", name] } } })),
  ...LISTS.flatMap((list) => [
    ...[...anyContext, { privileged: true }, { privileged: false }, { procMount: "Default" }].map((securityContext) =>
      inContainer({ securityContext }, list),
    ),
    inPod({ ...inContainer({ securityContext: { procMount: "Unmasked" } }, list).spec, hostUsers: false }),
    ...[0, 80].map((hostPort) => inContainer({ ports: [{ containerPort: 80, hostPort }] }, list)),
  ]),
  ...handlers.flatMap((handler) => [
    ...["livenessProbe", "readinessProbe", "startupProbe"].map((probe) => inContainer({ [probe]: handler })),
    ...["postStart", "preStop"].map((hook) => inContainer({ lifecycle: { [hook]: handler } })),
  ]),
  ...["unconfined", "runtime/default", "localhost/p"].map((profile) => ({
    ...inPod(),
    annotations: { "container.apparmor.security.beta.kubernetes.io/main": profile },
  })),
];

/** What an older Kubernetes judges otherwise, or drops unseen, with the first minor release that agrees with ours. */
const LATER_RULES: [RegExp, number][] = [
  [/container_engine_t/, 31],
  [/tcp_[rw]mem/, 32],
  [/"Unmasked"/, 33],
  [/"host":"[^"]/, 34],
];

export function aroundBaselineOf(minor: number) {
  const isLater = (text: string) => LATER_RULES.some(([rule, since]) => minor < since && rule.test(text));
  return AROUND_BASELINE.filter((template) => !isLater(JSON.stringify(template)));
}
