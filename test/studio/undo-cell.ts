/** On a run's page, clicks through "Undo this cell", and gives the preview's text. Plain JavaScript, for Playwright. */
export async function undoCell(page, cellId) {
  const cell = page.getByRole("region", { name: `Cell ${cellId}`, exact: true });
  await cell.getByRole("button", { name: "Undo this cell" }).click();
  await cell.locator(".undo button.primary").waitFor();
  const preview = await cell.locator(".undo").innerText();
  await cell.locator(".undo button.primary").click();
  await cell.locator(".undo.done").waitFor();
  return preview;
}
