import { existsSync } from "node:fs";
import { namesIn } from "./installation.ts";

const SYSTEM = [
  ...["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store", "/home/linuxbrew/.linuxbrew"],
  ...["/sys/devices/system/cpu", "/sys/fs/cgroup", "/var/cache/fontconfig"],
];

// Named one by one: a guest that runs as root owns /etc/shadow and the machine's private keys.
const SETTINGS = [
  ...["ld.so.cache", "alternatives", "os-release", "debian_version", "passwd", "group", "nsswitch.conf", "hosts"],
  ...["localtime", "timezone", "fonts", "mime.types", "protocols", "services", "terminfo", "R", "texmf"],
  ...["ssl/openssl.cnf", "pki/tls/openssl.cnf", "crypto-policies", "matplotlibrc"],
  ...["chromium.d", "maven/m2.conf", "maven/logging", "maven/toolchains.xml"],
  // Python's mimetypes fails on one of these that it can find and not read.
  ...["httpd/mime.types", "httpd/conf/mime.types", "apache/mime.types", "apache2/mime.types"],
];

const NETWORK_SETTINGS = [
  ...["resolv.conf", "host.conf", "gai.conf", "ssl/certs", "ssl/cert.pem", "ca-certificates"],
  ...["pki/tls/certs", "pki/tls/cert.pem", "pki/ca-trust"],
];

/** The parts of a Linux system that every guest may read. */
export function systemPaths(network: boolean): string[] {
  const settings = [...SETTINGS, ...javaSettings(), ...(network ? NETWORK_SETTINGS : [])];
  return [...SYSTEM, ...settings.map((name) => `/etc/${name}`)].filter((path) => existsSync(path));
}

/** Debian, Arch and Fedora keep each JDK's `conf` in /etc. Its `management` folder is for passwords. */
function javaSettings(): string[] {
  const below = (folder: string) => namesIn(`/etc/${folder}`).map((name) => `${folder}/${name}`);
  const fedora = below("java").flatMap((jdk) => [jdk, ...below(jdk)].flatMap((it) => [`${it}/conf`, `${it}/lib`]));
  const folders = [...namesIn("/etc").filter((name) => /^java-?\d*-openjdk$/.test(name)), ...fedora];
  return folders.flatMap(below).filter((path) => /\/(security|jvm.*\.cfg|(logging|net)\.properties)$/.test(path));
}
