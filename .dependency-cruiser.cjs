// Lowest first. A folder may import from its own layer and from those before it.
const layers = [
  ["core"],
  ["files", "http", "rpc"],
  ["languages", "process", "sandbox", "calls", "runs", "config"],
  ["guest"],
  ["states"],
  ["kernel"],
  ["history"],
  ["session", "tools", "models"],
  ["runtime", "replay"],
  ["agent", "cluster"],
  ["api", "mcp-server", "studio", "adapters"],
  ["cli"],
];
const folders = (names) => `^src/(${names.flat().join("|")})/`;

module.exports = {
  forbidden: [
    ...layers.slice(0, -1).map((layer, index) => ({
      name: `layer-${index}-imports-downwards`,
      severity: "error",
      from: { path: folders(layer) },
      // A runtime loads the cluster on demand, which gives it a kernel elsewhere, and what answers on its socket.
      to: { path: folders(layers.slice(index + 1)), pathNot: "^src/(cluster/join|api/local)\\.ts$" },
    })),
    {
      name: "every-file-has-a-layer",
      severity: "error",
      from: { path: "^src/(?!index\\.ts)", pathNot: folders(layers) },
      to: {},
    },
    {
      // What these do, a client of `cellhost serve` can do too.
      name: "front-ends-use-the-api",
      severity: "error",
      from: { path: folders(["mcp-server", "adapters"]) },
      to: {
        path: "^src/",
        pathNot: [
          folders(["mcp-server", "adapters", "core", "http"]),
          "^src/(runtime/(public|create-runtime)|session/public|config/load)\\.ts$",
        ],
      },
    },
    { name: "core-has-no-io", severity: "error", from: { path: "^src/core/" }, to: { dependencyTypes: ["core"] } },
    {
      name: "guests-stand-alone",
      severity: "error",
      from: { path: "^guests/" },
      to: { path: "^src/(?!core/|guest/frames\\.ts)" },
    },
    {
      name: "no-cycles",
      severity: "error",
      from: {},
      to: { circular: true, viaOnly: { dependencyTypesNot: ["type-only"] } },
    },
  ],
  options: { doNotFollow: { path: "node_modules" }, tsPreCompilationDeps: true },
};
