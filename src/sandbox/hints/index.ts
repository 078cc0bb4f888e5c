export { missingModule } from "./modules.ts";
export { blockedDownloads } from "./network.ts";
export { hiddenFromListing, hiddenRepository, missingPrograms, refusedPaths } from "./paths.ts";
