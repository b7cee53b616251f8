// Security descriptors, which are to Windows what owners and modes are to POSIX.

#include "src/base/system/windows/win32.h"

// After windows.h.
#include <sddl.h>

#include <stdexcept>

namespace frit::os {
namespace {

constexpr SECURITY_INFORMATION kOwners = OWNER_SECURITY_INFORMATION | GROUP_SECURITY_INFORMATION;
constexpr ACCESS_MASK kWrites =
    FILE_WRITE_DATA | FILE_APPEND_DATA | WRITE_DAC | WRITE_OWNER | GENERIC_WRITE | GENERIC_ALL;

PSID ThisUser() {
  struct User {
    TOKEN_USER token;
    char room[SECURITY_MAX_SID_SIZE];
  };
  static const User* const user = [] {
    auto* found = new User();
    HANDLE token = nullptr;
    DWORD size = 0;
    OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token);
    GetTokenInformation(token, TokenUser, found, sizeof(User), &size);
    CloseHandle(token);
    return found;
  }();
  if (user->token.User.Sid == nullptr) throw std::runtime_error("Windows does not say who runs this process");
  return user->token.User.Sid;
}

bool IsUserOrAdministrator(PSID account) {
  return account != nullptr && (EqualSid(account, ThisUser()) || IsWellKnownSid(account, WinBuiltinAdministratorsSid) ||
                                IsWellKnownSid(account, WinLocalSystemSid));
}

bool GivesWritingToOthers(void* entry) {
  auto& grant = *static_cast<ACCESS_ALLOWED_ACE*>(entry);
  if (grant.Header.AceType == ACCESS_DENIED_ACE_TYPE || (grant.Header.AceFlags & INHERIT_ONLY_ACE) != 0) return false;
  if ((grant.Mask & kWrites) == 0) return false;
  // Other types have their account elsewhere.
  return grant.Header.AceType != ACCESS_ALLOWED_ACE_TYPE || !IsUserOrAdministrator(&grant.SidStart);
}

}  // namespace

Rights::Rights(Access access) {
  if (access == Access::kUsual) return;
  char* user = nullptr;
  if (!ConvertSidToStringSidA(ThisUser(), &user)) throw std::bad_alloc();
  // A list that inherits nothing and has one entry: all rights, or those to read and to delete.
  const std::string text = StrCat("D:P(A;;", access == Access::kOwner ? "FA" : "FRSD", ";;;", user, ")");
  LocalFree(user);
  void* made = nullptr;
  ULONG size = 0;
  if (!ConvertStringSecurityDescriptorToSecurityDescriptorA(text.c_str(), SDDL_REVISION_1, &made, &size))
    throw std::bad_alloc();
  descriptor_.assign(static_cast<const char*>(made), size);
  LocalFree(made);
}

Rights::Rights(HANDLE file) : descriptor_(512, '\0') {
  DWORD size = 0;
  while (!GetKernelObjectSecurity(file, kOwners | DACL_SECURITY_INFORMATION, descriptor(), descriptor_.size(), &size)) {
    descriptor_.assign(GetLastError() == ERROR_INSUFFICIENT_BUFFER ? size : 0, '\0');
    if (descriptor_.empty()) return;
  }
}

bool Rights::GiveTo(HANDLE file) const {
  // The list names each account, so it means the same under another owner.
  if (!SetKernelObjectSecurity(file, DACL_SECURITY_INFORMATION, descriptor())) return false;
  SetKernelObjectSecurity(file, kOwners, descriptor());
  return true;
}

bool Rights::IsTrusted() const {
  PSID owner = nullptr;
  ACL* list = nullptr;
  BOOL has_list = FALSE, is_default = FALSE;
  if (!*this || !GetSecurityDescriptorOwner(descriptor(), &owner, &is_default) ||
      !GetSecurityDescriptorDacl(descriptor(), &has_list, &list, &is_default)) {
    return false;
  }
  // Without a list, as on FAT, everyone may do everything.
  if (!has_list || list == nullptr || !IsUserOrAdministrator(owner)) return false;
  for (DWORD index = 0; index < list->AceCount; ++index) {
    void* entry = nullptr;
    if (!GetAce(list, index, &entry) || GivesWritingToOthers(entry)) return false;
  }
  return true;
}

}  // namespace frit::os
