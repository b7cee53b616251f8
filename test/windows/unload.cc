// Runs a model in static_session.dll, and then lets go of that by FreeLibrary, or by the end of the process.

#include <windows.h>

// After windows.h.
#include <tlhelp32.h>

#include <cstdio>
#include <string_view>

namespace {

int CountThreads() {
  HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
  THREADENTRY32 thread = {sizeof(thread)};
  int count = 0;
  for (bool more = Thread32First(snapshot, &thread); more; more = Thread32Next(snapshot, &thread))
    count += thread.th32OwnerProcessID == GetCurrentProcessId() ? 1 : 0;
  CloseHandle(snapshot);
  return count;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  HMODULE library = LoadLibraryW(L"static_session.dll");
  const int before = CountThreads();
  reinterpret_cast<void (*)(const char*)>(reinterpret_cast<void*>(GetProcAddress(library, "RunAndKeep")))(argv[1]);
  const int working = CountThreads();
  if (working > before) std::puts("workers started");
  if (std::string_view(argv[2]) == "exit") return 0;
  FreeLibrary(library);
  while (CountThreads() >= working) Sleep(10);
  std::puts("workers ended");
}
